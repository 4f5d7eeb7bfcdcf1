// Runs every workload and hazard against the reference evaluator, as the comments in it ask:
//
//     # check: N=5 H=64 | N=33 H=1001    the sizes to try, in place of its own
//     # expect: exact                    no tolerance
//     # expect: refusal WORD...          an error that holds each word
//     # tolerance: 0.002                 a relative error, in place of the dtype's
//     # slack: 0.05                      an absolute error, as a share of the mean magnitude
//
// A `# sim:` note is for benchmarks/inductor_counters.py: sizes that the simulator runs in seconds.
// An `# attention:` note is for the kit: the result, from the inputs, by PyTorch's own operator.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>

#include "polywell/error.h"
#include "support/files.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

struct GraphCase {
  std::string name;
  std::string text;
  std::map<std::string, int64_t> sizes;
};

void PrintTo(const GraphCase& graph, std::ostream* out) { *out << graph.name; }

std::vector<std::string> note_words(const std::string& text, const std::string& key) {
  const std::string marker = "# " + key + ": ";
  const size_t found = text.find(marker);
  if (found == std::string::npos) return {};
  const size_t start = found + marker.size();
  std::istringstream line(text.substr(start, text.find('\n', start) - start));
  return {std::istream_iterator<std::string>(line), std::istream_iterator<std::string>()};
}

std::vector<GraphCase> cases_in(const std::string& folder) {
  const std::filesystem::directory_iterator entries(folder);
  std::vector<GraphCase> cases;
  for (const auto& path : std::set<std::filesystem::path>(begin(entries), end(entries))) {
    if (path.extension() != ".pw") continue;
    const GraphCase unsized{path.stem(), read_file(path)};
    cases.push_back(unsized);
    for (const std::string& word : note_words(unsized.text, "check")) {
      if (word == "|") {
        cases.push_back(unsized);
        continue;
      }
      const std::string size = word.substr(0, word.find('='));
      const std::string value = word.substr(size.size() + 1);
      cases.back().sizes[size] = std::stoll(value);
      cases.back().name += "_" + size + value;
    }
  }
  return cases;
}

void check_graph(const GraphCase& graph, Trial trial) {
  trial.sizes = graph.sizes;
  const std::vector<std::string> expected = note_words(graph.text, "expect");
  if (expected == std::vector<std::string>{"exact"}) trial.tolerance = 0;
  for (const auto& word : note_words(graph.text, "tolerance")) trial.tolerance = std::stod(word);

  if (expected.empty() || expected[0] != "refusal") {
    EXPECT_FALSE(check_text(graph.text, trial).results.empty());
    return;
  }
  // The device itself must refuse, so the reference evaluator stays out of it.
  try {
    run_text(graph.text, trial);
    ADD_FAILURE() << "it was not refused";
  } catch (const Error& error) {
    for (size_t k = 1; k < expected.size(); ++k) {
      EXPECT_THAT(error.what(), testing::HasSubstr(expected[k]));
    }
  }
}

struct GraphFiles : testing::TestWithParam<GraphCase> {};
struct LongGraphFiles : GraphFiles {};

TEST_P(GraphFiles, MatchTheReference) { check_graph(GetParam(), {}); }

TEST_P(LongGraphFiles, MatchOnOtherChips) {
  for (const char* arch : {"sm_75", "sm_80", "sm_89", "sm_100"}) {
    SCOPED_TRACE(arch);
    check_graph(GetParam(), {.arch = arch});
  }
}

TEST_P(LongGraphFiles, MatchUnfused) { check_graph(GetParam(), {.options = {.fuse = false}}); }

TEST_P(LongGraphFiles, MatchInEveryVariant) {
  for (int variant = 1; variant < kScheduleVariants; ++variant) {
    SCOPED_TRACE(variant);
    check_graph(GetParam(), {.options = {.schedule_variant = variant}});
  }
}

const auto kWorkloads = testing::ValuesIn(cases_in("benchmarks/workloads"));
const auto kEveryday = testing::ValuesIn(cases_in("benchmarks/everyday"));
const auto kIndexed = testing::ValuesIn(cases_in("benchmarks/indexed"));
const auto kProducts = testing::ValuesIn(cases_in("benchmarks/products"));
const auto kGradients = testing::ValuesIn(cases_in("benchmarks/gradients"));
const auto kHazards = testing::ValuesIn(cases_in("tests/hazards"));

INSTANTIATE_TEST_SUITE_P(Workloads, GraphFiles, kWorkloads, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Everyday, GraphFiles, kEveryday, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Indexed, GraphFiles, kIndexed, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, GraphFiles, kProducts, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Gradients, GraphFiles, kGradients, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hazards, GraphFiles, kHazards, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Workloads, LongGraphFiles, kWorkloads, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Everyday, LongGraphFiles, kEveryday, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Indexed, LongGraphFiles, kIndexed, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, LongGraphFiles, kProducts, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Gradients, LongGraphFiles, kGradients, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hazards, LongGraphFiles, kHazards, testing::PrintToStringParamName());

}  // namespace
}  // namespace polywell::test
