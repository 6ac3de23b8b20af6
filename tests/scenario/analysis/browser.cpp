#include "tests/scenario/analysis/browser.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "common/base/error.hpp"
#include "format/export/cells.hpp"

namespace tailfin::testing {
namespace {

using exports::JsonString;

// Chromium ends each message with NUL, on descriptors 3 and 4. A Child speaks in lines.
constexpr const char* kAdapter = R"(exec 3< <(stdbuf -o0 tr '\n' '\0') 4> >(stdbuf -o0 tr '\0' '\n')
                                    exec chromium "$@" </dev/null >&2)";

Words Command(const std::string& profile) {
  const Words command{"bash",
                      "-c",
                      kAdapter,
                      "chromium",
                      "--headless",
                      "--disable-gpu",
                      "--disable-quic",
                      "--no-first-run",
                      "--disable-background-networking",
                      "--disable-component-update",
                      "--disable-sync",
                      "--user-data-dir=" + profile,
                      "--remote-debugging-pipe",
                      "--window-size=1400,1200",
                      "about:blank"};
  // Chromium's sandbox does not run as root.
  return geteuid() == 0 ? command + Words{"--no-sandbox"} : command;
}

std::string Element(const std::string& selector) {
  return fmt::format("document.querySelector({})", JsonString(selector));
}

}  // namespace

std::string JsonAt(const std::string& json, const std::string& pointer) {
  const boost::json::value value = boost::json::parse(json).at_pointer(pointer);
  return value.is_string() ? std::string(value.get_string()) : boost::json::serialize(value);
}

Browser::Browser(const std::string& profile) : chromium_(Command(profile)) {
  const std::string target =
      JsonAt(Call("Target.createTarget", R"({"url":"about:blank"})"), "/targetId");
  session_ = JsonAt(
      Call("Target.attachToTarget", fmt::format(R"({{"targetId":"{}","flatten":true}})", target)),
      "/sessionId");
  Call("Runtime.enable");
}

Browser::~Browser() try {
  chromium_.WriteLine(R"({"id":0,"method":"Browser.close"})");
  chromium_.Finish();
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return;
}

std::string Browser::Call(const std::string& method, const std::string& parameters) {
  const std::string opening = fmt::format(R"({{"id":{},)", ++calls_);
  chromium_.WriteLine(fmt::format(R"({}"method":"{}","params":{}{}}})", opening, method, parameters,
                                  session_.empty() ? "" : R"(,"sessionId":")" + session_ + '"'));
  for (;;) {
    const std::string line = chromium_.ReadLine();
    if (line.find(R"("exceptionDetails":)") != std::string::npos ||
        line.starts_with(opening + R"("error")")) {
      throw Error(fmt::format("{} {}: {}", method, parameters, line.substr(0, 1000)));
    }
    if (line.starts_with(opening)) return JsonAt(line, "/result");
  }
}

void Browser::Open(const std::string& path) {
  Call("Page.navigate", fmt::format(R"({{"url":{}}})", JsonString("file://" + path)));
  WaitUntilReady();
}

void Browser::Reload() {
  const std::string address = Evaluate("location.href");
  Call("Page.navigate", R"({"url":"about:blank"})");
  Open(address.substr(std::string_view("file://").size()));
}

void Browser::Go(int steps) {
  Evaluate(fmt::format(
      R"(new Promise((done) => {{ addEventListener("popstate", () => done(0)); history.go({}); }}))",
      steps));
}

void Browser::SetWidth(int pixels) {
  Call("Emulation.setDeviceMetricsOverride",
       fmt::format(R"({{"width":{},"height":900,"deviceScaleFactor":1,"mobile":false}})", pixels));
}

void Browser::UseDarkColors() {
  Call("Emulation.setEmulatedMedia",
       R"({"features":[{"name":"prefers-color-scheme","value":"dark"}]})");
}

void Browser::Press(const std::string& key) {
  const int code = key == "Tab" ? '\t' : key == "Enter" ? '\r' : 0;
  for (const char* type : {"keyDown", "keyUp"}) {
    Call("Input.dispatchKeyEvent",
         fmt::format(R"({{"type":"{}","key":{},"windowsVirtualKeyCode":{}}})", type,
                     JsonString(key), code));
  }
}

void Browser::WaitUntilReady() {
  const std::string failure = Evaluate(R"(new Promise((done) => {
    const look = () => document.body?.dataset.ready
        ? requestAnimationFrame(() => setTimeout(() => done(document.getElementById("failure").textContent)))
        : setTimeout(look, 5);
    look();
  }))");
  if (!failure.empty()) throw Error(failure);
}

std::string Browser::Evaluate(const std::string& expression) {
  return JsonAt(Call("Runtime.evaluate",
                     fmt::format(R"({{"expression":{},"awaitPromise":true,"returnByValue":true}})",
                                 JsonString(expression))),
                "/result/value");
}

std::string Browser::Text(const std::string& selector) {
  return Evaluate(
      fmt::format(R"({0}.checkVisibility() ? {0}.innerText.replace(/\s+/g, " ").trim() : "")",
                  Element(selector)));
}

void Browser::Mouse(const std::string& type, const std::string& selector, double across, int down) {
  const std::string point = Evaluate(fmt::format(
      R"({0}.scrollIntoView({{block: "nearest"}});
         (({{left, top, width}}) => `"x":${{left + width * {1}}},"y":${{top + {2}}}`)({0}.getBoundingClientRect()))",
      Element(selector), across, down));
  Call("Input.dispatchMouseEvent",
       fmt::format(R"({{"type":"{}","button":"left","clickCount":1,{}}})", type, point));
}

void Browser::Hover(const std::string& selector, double across, int down) {
  // Scrolling takes a tooltip away, so let that come first.
  Evaluate(Element(selector) + R"(.scrollIntoView({block: "nearest"});
      new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(0)))))");
  Mouse("mouseMoved", selector, across, down);
}

void Browser::Click(const std::string& selector, double across, int down) {
  Mouse("mousePressed", selector, across, down);
  Mouse("mouseReleased", selector, across, down);
}

void Browser::Drag(const std::string& selector, double from, double to) {
  Mouse("mousePressed", selector, from, 20);
  Mouse("mouseMoved", selector, to, 20);
  Mouse("mouseReleased", selector, to, 20);
}

void Browser::Type(const std::string& selector, const std::string& text) {
  Evaluate(fmt::format("{0}.focus(); {0}.select(); 0", Element(selector)));
  Call("Input.insertText", fmt::format(R"({{"text":{}}})", JsonString(text)));
}

void Browser::Choose(const std::string& selector, const std::string& option_prefix) {
  Evaluate(fmt::format(R"([...{0}.options].find(({{text}}) => text.startsWith({1})).selected = true;
                          {0}.dispatchEvent(new Event("change")))",
                       Element(selector), JsonString(option_prefix)));
}

}  // namespace tailfin::testing
