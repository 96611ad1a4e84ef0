// A vehicle's program: decide, send and report. It pretends that its link fails for two seconds.
//
//   offramp export MODEL --out policy.h && c++ -O2 -I. examples/cpp/drive.cpp -o drive && ./drive
#include <cstdio>
#include <random>

#include "policy.h"

int main() {
  offramp_state state = {};
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  int broken = -1;

  for (int second = 0; second < 8; second++) {
    int sent[OFFRAMP_OPTIONS] = {};
    for (int step = 0; step < 20; step++) {
      const double now_s = second + step / 20.0;  // on a vehicle, from std::chrono::steady_clock

      offramp_request request = offramp_blank_request();
      request.application = 0;
      request.upload_kb = 10 + 10 * uniform(random);
      request.draw = uniform(random);
      const offramp_decision decision = offramp_choose(&state, now_s, &request);
      if (decision.option < 0) continue;
      if (decision.trouble) std::printf("Safe choice: %s\n", offramp_trouble_names[decision.trouble]);
      sent[decision.option]++;

      // Send the task to offramp_option_names[decision.option] here. When its result is back:
      if (second == 2 && step == 0) broken = decision.option;
      offramp_outcome outcome = offramp_blank_outcome();
      outcome.ticket = decision.ticket;
      outcome.failed = decision.option == broken && second < 4;
      offramp_report(&state, now_s + 0.04, &outcome);
    }
    std::printf("Second %d:", second);
    for (int option = 0; option < OFFRAMP_OPTIONS; option++)
      std::printf(" %2d to %s", sent[option], offramp_option_names[option]);
    std::printf("\n");
  }
}
