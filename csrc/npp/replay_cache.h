// Decides which jobs earn a graph, and keeps the graphs within a budget. It knows nothing of CUDA.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

namespace nppstats::npp {

template <class Graph>
class ReplayCache {
 public:
  // Capturing adds less than the time of one run. So a job that never comes again after this many
  // has lost under a tenth.
  static constexpr int kRunsToCapture = 8;
  static constexpr size_t kMostCandidates = 4096;

  explicit ReplayCache(int64_t budget) : budget_(budget) {}

  // The job's graph, from `capture()` if its time has come. Null if it should run without one.
  template <class Capture>
  Graph* visit(const std::string& identity, int64_t cost, Capture capture) {
    ++now_;
    if (const auto found = kept_.find(identity); found != kept_.end()) {
      found->second.last_run = now_;
      return found->second.graph.get();
    }
    if (candidates_.size() >= kMostCandidates) candidates_.clear();
    const size_t hash = std::hash<std::string>{}(identity);
    Candidate& candidate = candidates_[hash];
    const uint64_t previous_run = std::exchange(candidate.last_run, now_);
    if (++candidate.runs < kRunsToCapture || !make_room(cost, previous_run)) return nullptr;
    candidates_.erase(hash);
    Graph* const graph =
        kept_.emplace(identity, Kept{capture(), cost, now_}).first->second.graph.get();
    spent_ += cost;
    return graph;
  }

 private:
  struct Candidate {
    int64_t runs = 0;
    uint64_t last_run = 0;
  };
  struct Kept {
    std::unique_ptr<Graph> graph;
    int64_t cost;
    uint64_t last_run;
  };

  // Only graphs that have been idle since `time` give way. Otherwise a cycle of more jobs than fit
  // would drop each graph before its first replay.
  bool make_room(int64_t cost, uint64_t time) {
    int64_t in_use = 0;
    for (const auto& [_, kept] : kept_) in_use += kept.last_run > time ? kept.cost : 0;
    if (in_use + cost > budget_) return false;
    while (spent_ + cost > budget_) {
      const auto oldest = std::min_element(kept_.begin(), kept_.end(), [](auto& a, auto& b) {
        return a.second.last_run < b.second.last_run;
      });
      spent_ -= oldest->second.cost;
      kept_.erase(oldest);
    }
    return true;
  }

  int64_t budget_, spent_ = 0;
  uint64_t now_ = 0;
  std::unordered_map<size_t, Candidate> candidates_;
  std::unordered_map<std::string, Kept> kept_;
};

}  // namespace nppstats::npp
