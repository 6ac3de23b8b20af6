extern "C" {

[[gnu::noipa]] long plugin_work(long number) { return 3 * number + 1; }

[[gnu::constructor]] void plugin_start() { plugin_work(0); }

}  // extern "C"
