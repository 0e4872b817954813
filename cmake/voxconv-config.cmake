# find_package(voxconv) defines voxconv::voxconv and voxconv::voxconv_runtime, and both again with _static.
# The second library is optional in a build, so a project that needs it asks for COMPONENTS runtime.
include("${CMAKE_CURRENT_LIST_DIR}/voxconv-targets.cmake")

foreach(_voxconv_component IN LISTS voxconv_FIND_COMPONENTS)
    if(TARGET voxconv::voxconv_${_voxconv_component})
        set(voxconv_${_voxconv_component}_FOUND TRUE)
    elseif(voxconv_FIND_REQUIRED_${_voxconv_component})
        set(voxconv_FOUND FALSE)
        string(CONCAT voxconv_NOT_FOUND_MESSAGE "This voxconv has no component \"${_voxconv_component}\". A build "
                                                "with VOXCONV_BUILD_RUNTIME=ON has \"runtime\".")
    endif()
endforeach()
unset(_voxconv_component)
