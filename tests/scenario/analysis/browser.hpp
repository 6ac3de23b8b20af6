// Headless Chromium, driven through its DevTools pipe.
#pragma once

#include <string>

#include "tests/support/process.hpp"

namespace tailfin::testing {

// The value at a JSON pointer such as "/0/method": a string bare, anything else as JSON.
std::string JsonAt(const std::string& json, const std::string& pointer);

class Browser {
 public:
  // `profile` is a folder that does not exist yet.
  explicit Browser(const std::string& profile);
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser();

  // Returns once the report is on the screen.
  void Open(const std::string& path);
  // Throws if the page has had an error.
  std::string Evaluate(const std::string& expression);
  std::string Text(const std::string& selector);

  // Real input. A point is `across` (0 to 1) an element, and `down` pixels from its top.
  void Hover(const std::string& selector, double across, int down);
  void Click(const std::string& selector, double across = 0.5, int down = 8);
  void Drag(const std::string& selector, double from, double to);
  void Type(const std::string& selector, const std::string& text);
  void Choose(const std::string& selector, const std::string& option_prefix);
  // A key by its name in the DOM, such as "Tab" or "+".
  void Press(const std::string& key);

  void Reload();
  // Back for -1, and Forward for 1.
  void Go(int steps);
  void SetWidth(int pixels);
  void UseDarkColors();

 private:
  void WaitUntilReady();
  std::string Call(const std::string& method, const std::string& parameters = "{}");
  void Mouse(const std::string& type, const std::string& selector, double across, int down);

  Child chromium_;
  std::string session_;
  int calls_ = 0;
};

}  // namespace tailfin::testing
