#pragma once

#include <string>

// Carries out a command about faults and their handlers, and gives its answer.
std::string ObeyFaultCommand(const std::string& word);
