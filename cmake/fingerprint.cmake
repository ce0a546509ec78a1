# Writes OUTPUT, a C file with a hash of the library's sources under ROOT. An engine's prepared part
# is used only by a library with the same hash.
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/src/*.c ${ROOT}/src/*.h ${ROOT}/src/*.inc
     ${ROOT}/src/*.cmake ${ROOT}/include/*.h)
set(hashes "")
foreach(name ${files})
  file(SHA256 ${ROOT}/${name} hash)
  string(APPEND hashes "${name} ${hash}\n")
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 24 hash)
file(WRITE ${OUTPUT} "const char build_fingerprint[] = \"${hash}\";\n")
