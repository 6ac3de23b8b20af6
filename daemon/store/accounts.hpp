// The Account of each user who has been seen.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <map>
#include <vector>

#include "common/process/guests.hpp"
#include "daemon/store/account.hpp"
#include "daemon/store/lock.hpp"

namespace tailfin::daemon::store {

class Accounts {
 public:
  explicit Accounts(uint64_t budget) { SetBudget(budget); }

  // An account is never removed, so the reference lasts.
  Account& Of(uid_t owner) {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = accounts_.try_emplace(owner);
    if (is_new && IsGuest(owner)) entry->second.definition_limit = guest_definition_limit_;
    return entry->second;
  }

  std::vector<uid_t> List() const {
    std::vector<uid_t> owners;
    const std::lock_guard lock(mutex_);
    owners.reserve(accounts_.size());
    for (const auto& [owner, account] : accounts_) owners.push_back(owner);
    return owners;
  }

  // A journal grows to twice its definitions, so a guest's take at most a quarter of the budget.
  void SetBudget(uint64_t budget) {
    const std::lock_guard lock(mutex_);
    guest_definition_limit_ = static_cast<int64_t>(std::min<uint64_t>(budget / 8, 1 << 30));
    for (auto& [owner, account] : accounts_) {
      if (IsGuest(owner)) account.definition_limit = guest_definition_limit_;
    }
  }

 private:
  mutable Mutex mutex_{LockRank::kShared};
  std::map<uid_t, Account> accounts_;
  int64_t guest_definition_limit_ = 0;
};

}  // namespace tailfin::daemon::store
