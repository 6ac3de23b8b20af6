#pragma once

namespace tailfin::daemon {

// Lets `systemctl start` return; see sd_notify(3). It does nothing unless systemd waits for it.
void TellSystemdReady();

}  // namespace tailfin::daemon
