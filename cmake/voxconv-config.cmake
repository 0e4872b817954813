# find_package(voxconv) defines voxconv::voxconv, voxconv::voxconv_runtime and voxconv::voxconv_fields, and each
# again with _static. The last two are optional in a build, so a project asks for COMPONENTS runtime or fields.
include("${CMAKE_CURRENT_LIST_DIR}/voxconv-targets.cmake")

foreach(_voxconv_component IN LISTS voxconv_FIND_COMPONENTS)
    if(TARGET voxconv::voxconv_${_voxconv_component})
        set(voxconv_${_voxconv_component}_FOUND TRUE)
    elseif(voxconv_FIND_REQUIRED_${_voxconv_component})
        set(voxconv_FOUND FALSE)
        string(CONCAT voxconv_NOT_FOUND_MESSAGE "This voxconv has no component \"${_voxconv_component}\". A build "
                                                "with VOXCONV_BUILD_RUNTIME=ON has \"runtime\", and one with "
                                                "VOXCONV_BUILD_FIELDS=ON has \"fields\".")
    endif()
endforeach()
unset(_voxconv_component)
