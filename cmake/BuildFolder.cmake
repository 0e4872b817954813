# Refuses a build folder that is left from another configuration. By itself, CMake ignores a compiler that the
# environment names after the first run, answers one on the command line by forgetting every other setting, and
# keeps what an earlier preset set. The check comes before project(), where that would happen.
include("${CMAKE_CURRENT_LIST_DIR}/Compilers.cmake")

# Call this once the tool is enabled.
function(voxconv_remember_compiler tool)
    if(DEFINED VOXCONV_${tool}_COMPILER_IN_USE)
        return()
    endif()
    set(IN_USE "${CMAKE_${tool}_COMPILER}")
    voxconv_compiler_choices(${tool})
    foreach(role IN_USE FROM_CACHE FROM_ENVIRONMENT FROM_PATH)
        voxconv_describe_compiler(description ${tool} "${${role}}")
        set(VOXCONV_${tool}_COMPILER_${role} "${description}" CACHE INTERNAL "")
    endforeach()
endfunction()

# Takes back what this run's command line did to the given cache entries.
function(voxconv_restore_settings)
    load_cache("${CMAKE_BINARY_DIR}" READ_WITH_PREFIX old_ ${ARGN})
    foreach(name IN LISTS ARGN)
        if("$CACHE{${name}}" STREQUAL "${old_${name}}")
            continue()
        elseif(DEFINED old_${name} AND DEFINED CACHE{${name}})
            set_property(CACHE ${name} PROPERTY VALUE "${old_${name}}")
        else()
            unset(${name} CACHE)
        endif()
    endforeach()
endfunction()

# CMake saves the cache even after an error. Restoring it leaves the folder good for its own configuration.
function(voxconv_refuse_folder old new)
    get_cmake_property(settings CACHE_VARIABLES)
    voxconv_restore_settings(${settings})
    message(FATAL_ERROR "The build folder is set up for ${old}, and this run has ${new}. Remove the folder, or "
                        "build in another:\n  rm -r ${CMAKE_BINARY_DIR}\n")
endfunction()

# Only a choice that has changed counts: CC may have lost to -DCMAKE_C_COMPILER from the start.
function(voxconv_check_compiler tool noun)
    if(NOT DEFINED VOXCONV_${tool}_COMPILER_IN_USE)
        return()
    endif()
    set(in_use "${VOXCONV_${tool}_COMPILER_IN_USE}")
    voxconv_compiler_choices(${tool})
    if(FROM_ENVIRONMENT)
        set(FROM_PATH "")
    endif()
    foreach(role FROM_CACHE FROM_ENVIRONMENT FROM_PATH)
        voxconv_describe_compiler(now ${tool} "${${role}}")
        if(now AND NOT now STREQUAL in_use AND NOT now STREQUAL VOXCONV_${tool}_COMPILER_${role})
            if(NOT in_use)
                set(in_use "that nvcc picks")
            endif()
            voxconv_refuse_folder("the ${noun} ${in_use}" "${now}")
        endif()
    endforeach()
    # Another name for the same compiler would also make CMake forget the other settings.
    voxconv_restore_settings(CMAKE_${tool}_COMPILER)
endfunction()

function(voxconv_check_build_folder)
    file(REAL_PATH "${CMAKE_SOURCE_DIR}" source)
    file(REAL_PATH "${CMAKE_BINARY_DIR}" binary)
    if(source STREQUAL binary)
        message(FATAL_ERROR "A build in the source folder would overwrite the Makefile. Use another folder:\n"
                            "  rm -r CMakeCache.txt CMakeFiles && cmake -B build\n")
    endif()
    if(NOT EXISTS "${CMAKE_BINARY_DIR}/CMakeCache.txt")
        return()
    endif()

    # Between release and cpu nothing is left over: each sets all that the other does.
    load_cache("${CMAKE_BINARY_DIR}" READ_WITH_PREFIX old_ VOXCONV_PRESET)
    if(old_VOXCONV_PRESET AND VOXCONV_PRESET AND NOT old_VOXCONV_PRESET STREQUAL VOXCONV_PRESET
       AND NOT "${old_VOXCONV_PRESET} ${VOXCONV_PRESET}" MATCHES "^(release cpu|cpu release)$")
        voxconv_refuse_folder("the preset ${old_VOXCONV_PRESET}" "the preset ${VOXCONV_PRESET}")
    endif()

    voxconv_check_compiler(C "C compiler")
    if(VOXCONV_CUDA)
        voxconv_check_compiler(CUDA "toolkit")
        voxconv_check_compiler(CUDA_HOST "host compiler")
    endif()
endfunction()
