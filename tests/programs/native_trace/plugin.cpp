extern "C" {

[[gnu::noipa]] long plugin_work(long number) { return 3 * number + 1; }

// With 0 its first instruction would be short, and the patch would need one particular page free.
[[gnu::constructor]] void plugin_start() { plugin_work(1); }

}  // extern "C"
