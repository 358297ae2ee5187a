// Reads a job's name and cost from each line. Prints how it ran, and the cost of all live graphs.
#include "npp/replay_cache.h"

#include <iostream>

namespace {

int64_t live = 0;

struct Graph {
  explicit Graph(int64_t cost) : cost(cost) { live += cost; }
  ~Graph() { live -= cost; }
  int64_t cost;
};

}  // namespace

int main(int, char** arguments) {
  nppstats::npp::ReplayCache<Graph> cache(std::stoll(arguments[1]));
  std::string name;
  for (int64_t cost; std::cin >> name >> cost;) {
    const char* how = "replayed";
    const auto capture = [&] {
      how = "captured";
      return std::make_unique<Graph>(cost);
    };
    if (!cache.visit(name, cost, capture)) how = "launched";
    std::cout << how << ' ' << live << '\n';
  }
}
