# shellcheck shell=bash
# LuaJIT, which places generated code near its own, and calls libc through dlsym.

main() {
  busy luajit
  record luajit -e 'loadstring(io.open("gate"):read("*a"))()' <<'TEXT'
local ffi = require "ffi"
ffi.cdef "int fork(void); int wait(int*); void _exit(int); void* signal(int, void*);"
local sum = 0
for n = 1, 4e7 do sum = (sum + n) % 1000003 end
print(sum, ffi.C.signal(11, nil))
if ffi.C.fork() == 0 then ffi.C._exit(7) end
local status = ffi.new "int[1]"
ffi.C.wait(status)
print("child", status[0])
TEXT
  prints 'child.1792'
}
