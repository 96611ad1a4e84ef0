// Replays test vectors, to show that your compiler and processor decide as the Python client does.
//
//   offramp export MODEL --out policy.h --vectors vectors.txt
//   c++ -O2 -I. examples/cpp/check.cpp -o check && ./check vectors.txt
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "policy.h"

using Numbers = std::vector<double>;

// The structs that a call is given hold only doubles, in the order of the vectors.
template <class Given>
Given take(Numbers &numbers) {
  Given given;
  const size_t count = sizeof given / sizeof(double);
  numbers.resize(std::max(numbers.size(), count));
  memcpy(&given, numbers.data(), sizeof given);
  numbers.erase(numbers.begin(), numbers.begin() + count);
  return given;
}

// A predictor computes in single precision.
bool agree(double ours, double python) {
  if (ours == python || (std::isnan(ours) && std::isnan(python))) return true;
  return std::fabs(ours - python) <= 1e-4 * std::max(1.0, std::fabs(python));
}

int main(int argc, char **argv) {
  std::ifstream file(argc == 2 ? argv[1] : "");
  offramp_state state = {};
  Numbers times_us;
  int differences = 0, line_number = 0;

  for (std::string line; std::getline(file, line);) {
    line_number++;
    std::istringstream words(line);
    std::string call, time_text;
    if (!(words >> call >> time_text) || call == "#") continue;
    const double time_s = std::stod(time_text);
    Numbers numbers, ours;
    for (std::string word; words >> word;) numbers.push_back(std::strtod(word.c_str(), nullptr));

    if (call == "hear") {
      const auto broadcast = take<offramp_broadcast>(numbers);
      ours = {1.0 * offramp_hear(&state, time_s, &broadcast).accepted};
    } else if (call == "report") {
      const auto outcome = take<offramp_outcome>(numbers);
      const auto result = offramp_report(&state, time_s, &outcome);
      ours = {1.0 * result.awaited, 1.0 * result.success};
    } else {
      const auto request = take<offramp_request>(numbers);
      const auto began = std::chrono::steady_clock::now();
      const auto d = offramp_choose(&state, time_s, &request);
      const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
      times_us.push_back(took.count());
      ours = {1.0 * d.option, 1.0 * d.unit, 1.0 * d.trouble, 1.0 * d.outside_training, d.ticket};
      for (const double *each : {d.probabilities, d.predicted_success, d.predicted_delay_s})
        ours.insert(ours.end(), each, each + OFFRAMP_OPTIONS);
    }
    if (!std::equal(ours.begin(), ours.end(), numbers.begin(), numbers.end(), agree) &&
        ++differences <= 5)
      std::printf("Line %d: %s answered otherwise.\n", line_number, call.c_str());
  }
  if (times_us.empty()) return std::printf("Give a file from offramp export --vectors.\n"), 2;
  std::sort(times_us.begin(), times_us.end());
  std::printf("%s: %zu decisions, %d differences, %.1f microseconds at the median\n", offramp_model,
              times_us.size(), differences, times_us[times_us.size() / 2]);
  return differences > 0;
}
