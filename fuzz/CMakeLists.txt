# With PLAIT_FUZZ these are libFuzzer's programs. Any other build gives them a main that runs the files it is given,
# so that the tests and the linters see them.
plait_find_library(csv csv.h libcsv-dev)
plait_find_library(zip zip.h libzip-dev)

function(plait_fuzz_target name)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE plait_api plait_protozero)
  if(PLAIT_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
endfunction()

plait_fuzz_target(model message.cpp mutate.cpp)
target_compile_definitions(fuzz_model PRIVATE PLAIT_DATA_DIR="${PROJECT_SOURCE_DIR}/examples/digits")
if(PLAIT_FUZZ)
  # The mutator's own branches would distract libFuzzer.
  set_source_files_properties(message.cpp mutate.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

set(readers classes csv deferred_stop elements npy npz pb table_feeds text)
list(TRANSFORM readers REPLACE ".+" "${PROJECT_SOURCE_DIR}/cli/\\0.cpp")
plait_fuzz_target(input_files ${readers})
target_include_directories(fuzz_input_files PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(fuzz_input_files PRIVATE plait_csv plait_zip)
