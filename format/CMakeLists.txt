add_library(tailfin_base STATIC
  base/error.cpp
  base/file.cpp
  base/process_owner.cpp
  base/procfs.cpp
  base/output_file.cpp
  base/text.cpp)
target_link_libraries(tailfin_base PUBLIC fmt::fmt PRIVATE Boost::headers)

add_library(tailfin_model STATIC
  model/batch.cpp
  model/constant_copier.cpp
  model/constants.cpp
  model/filter.cpp
  model/loss.cpp
  model/time.cpp
  model/usage.cpp)
target_link_libraries(tailfin_model PUBLIC tailfin_base)

add_library(tailfin_tfin STATIC
  tfin/checkpoint.cpp
  tfin/chunk_encoder.cpp
  tfin/columns.cpp
  tfin/compression.cpp
  tfin/constant_lists.cpp
  tfin/reader.cpp
  tfin/record.cpp
  tfin/scanner.cpp
  tfin/type_messages.cpp
  tfin/width_code.cpp
  tfin/writer.cpp)
target_link_libraries(tailfin_tfin
  PUBLIC tailfin_model
  PRIVATE tailfin_proto_recording PkgConfig::ZSTD PkgConfig::XXHASH)
# Their loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(tfin/columns.cpp tfin/width_code.cpp model/batch.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

add_library(tailfin_command_line STATIC base/command_line.cpp)
target_link_libraries(tailfin_command_line PUBLIC tailfin_base PRIVATE CLI11::CLI11)

tailfin_add_folders(*)
