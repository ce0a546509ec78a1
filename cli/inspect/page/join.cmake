# cmake -DOUTPUT=file.html -P join.cmake
#
# Puts the style sheet and the scripts into web/page.html. The page's Content-Security-Policy names
# their hashes, so a browser runs nothing else.
cmake_minimum_required(VERSION 3.20)

# A browser drops carriage returns before it computes a hash.
function(read_parts result)
  set(whole "")
  foreach(name ${ARGN})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/web/${name} part)
    string(APPEND whole "${part}")
  endforeach()
  string(REPLACE "\r" "" whole "${whole}")
  set(${result} "${whole}" PARENT_SCOPE)
endfunction()

function(sha256_in_base64 result text)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(digits "")
  foreach(start RANGE 0 60 6)
    string(SUBSTRING ${hex}00 ${start} 6 group)
    foreach(shift 18 12 6 0)
      math(EXPR index "0x${group} >> ${shift} & 63")
      string(SUBSTRING ${alphabet} ${index} 1 digit)
      string(APPEND digits ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${digits} 0 43 digits)
  set(${result} "sha256-${digits}=" PARENT_SCOPE)
endfunction()

read_parts(STYLE page.css)
read_parts(SCRIPT text.js model.js ranks.js blocks.js layers.js cards.js layout.js paint.js
           viewport.js overview.js details.js app.js)
sha256_in_base64(STYLE_HASH "${STYLE}")
sha256_in_base64(SCRIPT_HASH "${SCRIPT}")
read_parts(page page.html)
foreach(name STYLE_HASH SCRIPT_HASH STYLE SCRIPT)
  string(REPLACE "@${name}@" "${${name}}" page "${page}")
endforeach()
file(WRITE ${OUTPUT} "${page}")
