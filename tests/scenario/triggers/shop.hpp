// The test program in either language, started with the agent under a daemon of its own.
#pragma once

#include <memory>

#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

inline std::unique_ptr<Child> StartShop(const Sandbox& sandbox, bool is_java,
                                        const Words& java_options = {}) {
  const std::string jars =
      BuildPath("tests/shop.jar") + ':' + BuildPath("share/java/tailfin-context.jar");
  const Words java = Words{JdkTool("java"),
                           "-XX:+UseSerialGC",
                           "-XX:TieredStopAtLevel=1",
                           "-agentpath:" + BuildPath("lib/libtailfin.so"),
                           "-cp",
                           jars} +
                     java_options + Words{"shop.Shop"};
  auto shop = std::make_unique<Child>(is_java ? java : Words{BuildPath("programs/shop")},
                                      sandbox.Environment());
  shop->ReadLine();
  return shop;
}

}  // namespace tailfin::testing
