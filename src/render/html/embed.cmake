# usage: cmake -DSYMBOL=name -DINPUTS="a;b" -DOUTPUT=file.c -P embed.cmake
# Writes a struct page_asset (page.h) that holds the inputs, one after another.

function(hex_to_base64 hex result)
  set(alphabet "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  # A digest has 256 bits. Two more make 43 letters, and each pair of them is three digits.
  string(APPEND hex "00")
  set(letters "")
  foreach(at RANGE 0 63 3)
    string(SUBSTRING ${hex} ${at} 3 digits)
    foreach(shift 6 0)
      math(EXPR index "(0x${digits} >> ${shift}) & 63")
      string(SUBSTRING ${alphabet} ${index} 1 letter)
      string(APPEND letters ${letter})
    endforeach()
  endforeach()
  string(SUBSTRING ${letters} 0 43 letters)
  set(${result} "${letters}=" PARENT_SCOPE)
endfunction()

set(text "")
foreach(input IN LISTS INPUTS)
  file(READ ${input} part)
  string(APPEND text "\n${part}")
endforeach()
string(SHA256 digest "${text}")
hex_to_base64(${digest} digest)
string(HEX "${text}" bytes)
string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "#include \"render/html/page.h\"

static const unsigned char text[] = {
${bytes}0};

_Static_assert(sizeof text <= PAGE_ASSET_MAX_BYTES, \"the page has no room for this\");

const struct page_asset ${SYMBOL} = {(const char *)text, \"${digest}\"};
")
