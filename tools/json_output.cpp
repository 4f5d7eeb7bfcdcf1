#include <nlohmann/json.hpp>

#include "tools/reports.h"

namespace polywell::tools {
namespace {

using Json = nlohmann::ordered_json;

template <class Items, class Convert>
Json array_of(const Items& items, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json device_json(Device device) {
  const std::string name = device.name();
  return {{"device", name.substr(0, name.find(':'))}, {"description", device.description()}};
}

Json provenance_json(const Provenance& provenance) {
  return {{"compile_ms", provenance.milliseconds},
          {"back_end_ms", provenance.back_end_milliseconds},
          {"cache", provenance.source == Provenance::Source::Compiler ? "miss" : "disk"}};
}

Json launch_json(const LaunchInfo& launch) {
  Json json = {{"name", launch.name},
               {"scheduler", launch.scheduler},
               {"grid", {launch.blocks, 1, 1}},
               {"block", {launch.threads, 1, 1}},
               {"cluster", launch.cluster},
               {"cooperative", launch.cooperative},
               {"registers", launch.registers},
               {"spill_bytes", launch.spill_bytes},
               {"shared_bytes", launch.shared_bytes}};
  if (const auto& prediction = launch.prediction) {
    json["predicted_us"] = prediction->microseconds;
    json["predicted_bound"] = prediction->bound;
    json["predicted_counts"] = prediction->counts;
    json["runners_up"] = array_of(prediction->runners_up, [](const Prediction::RunnerUp& other) {
      return Json{{"schedule", other.schedule}, {"predicted_us", other.microseconds}};
    });
  }
  return json;
}

Json launch_counters_json(const PolywellSimLaunchCounters& launch) {
  return {{"sectors_requested", launch.read.sectors_requested + launch.written.sectors_requested},
          {"sectors_distinct", launch.read.sectors_distinct + launch.written.sectors_distinct},
          {"bank_conflicts", launch.bank_conflicts},
          {"warp_instructions", launch.warp_instructions},
          {"block_barriers", launch.block_barriers},
          {"grid_arrivals", launch.grid_arrivals},
          {"blocks_per_sm", launch.blocks_per_sm},
          {"bytes_in_flight_per_warp", launch.bytes_in_flight_per_warp},
          {"mma_instructions", launch.mma_instructions},
          {"mma_multiply_adds", launch.mma_multiply_adds},
          {"matrix_loads", launch.matrix_loads},
          {"matrix_stores", launch.matrix_stores}};
}

Json measurement_json(const Measurement& measurement) {
  Json json = {{"kernels", array_of(measurement.launches, launch_json)}};
  if (const auto total = predicted_microseconds(measurement.launches))
    json["predicted_us"] = *total;
  if (const auto& counters = measurement.counters) {
    json["counters"] = {{"footprint_bytes", counters->footprint_bytes},
                        {"largest_input_reads", counters->largest_input_reads},
                        {"vector_byte_share", counters->vector_byte_share},
                        {"bank_conflicts", counters->bank_conflicts},
                        {"warp_instructions", counters->warp_instructions},
                        {"launches", array_of(counters->launches, launch_counters_json)}};
  }
  if (const auto& timing = measurement.timing) {
    json["median_ms"] = timing->median_ms;
    json["spread"] = timing->spread;
  }
  return json;
}

Json merged(std::initializer_list<Json> objects) {
  Json all = Json::object();
  for (const Json& object : objects) all.update(object);
  return all;
}

Json bytes_json(const Explanation& explanation) {
  return {{"floor_bytes", explanation.floor_bytes},
          {"workspace_bytes", explanation.workspace_bytes}};
}

Json products_json(const Explanation& explanation) {
  return {{"products", array_of(explanation.products, [](const Explanation::Product& product) {
             return Json{{"name", product.name},
                         {"is_generated", product.is_generated},
                         {"reason", product.reason}};
           })}};
}

Json json_of(const RunReport& report) {
  Json json = merged({device_json(report.device), provenance_json(report.provenance),
                      measurement_json({report.explanation.launches, {}, report.counters}),
                      bytes_json(report.explanation)});
  json["example_inputs"] = report.example_inputs;
  json["results"] = array_of(report.results, [](const RunReport::Result& result) {
    Json entry = {{"name", result.name}, {"dtype", name_of(result.dtype)}, {"shape", result.sizes}};
    if (const auto& check = result.check) {
      entry["check"] = {{"passed", check->passed()},
                        {"mismatches", check->mismatches},
                        {"max_error", check->max_error}};
    }
    return entry;
  });
  return json;
}

Json json_of(const CompileReport& report) {
  const Json plans = array_of(report.plans, [](const CompileReport::Compiled& plan) {
    return merged({Json{{"target", plan.target}, {"sizes", plan.sizes}},
                   provenance_json(plan.provenance), measurement_json({plan.explanation.launches}),
                   bytes_json(plan.explanation), products_json(plan.explanation)});
  });
  return merged({Json{{"plan", report.path}}, plans.front(), Json{{"plans", plans}}});
}

Json json_of(const ExplainReport& report) {
  const Explanation& explanation = report.explanation;
  Json json = merged({Json{{"name", report.name}, {"target", report.target}},
                      measurement_json({explanation.launches}), bytes_json(explanation),
                      products_json(explanation)});
  json["groups"] = array_of(explanation.groups, [](const Explanation::Group& group) {
    return Json{{"step", group.step},   {"schedule", group.schedule}, {"ops", group.ops},
                {"reads", group.reads}, {"writes", group.writes},     {"bytes", group.bytes}};
  });
  json["cuts"] = array_of(explanation.cuts, [](const Explanation::Cut& cut) {
    return Json{{"value", cut.value}, {"reason", cut.reason}};
  });
  json["guards"] = explanation.guards;
  return json;
}

Json bench_row_json(const BenchReport::Row& row) {
  Json json = {{"name", row.name}, {"sizes", Json::object()}, {"floor_bytes", row.floor_bytes}};
  for (const auto& [name, size] : row.sizes) json["sizes"][name] = size;
  json.update(merged({provenance_json(row.provenance), measurement_json(row.fused)}));
  if (row.copy) {
    json["gb_per_s"] = row.gigabytes_per_second(*row.fused.timing);
    json["copy_gb_per_s"] = row.gigabytes_per_second(*row.copy);
  }
  if (row.unfused) json["unfused"] = measurement_json(*row.unfused);
  if (row.tuned_variant) json["tuned_variant"] = *row.tuned_variant;
  return json;
}

Json json_of(const BenchReport& report) {
  Json json = device_json(report.device);
  json["graphs"] = array_of(report.rows, bench_row_json);
  return json;
}

Json json_of(const OpsReport& report) {
  return {{"ops", array_of(report.ops, [](const OpDescription& op) {
             return Json{{"name", op.name},
                         {"category", op.category},
                         {"signature", op.signature},
                         {"aliases", op.aliases}};
           })}};
}

Json json_of(const CacheStatus& status) {
  return {{"directory", status.directory},
          {"plans", status.plans},
          {"bytes", status.bytes},
          {"limit_bytes", status.limit_bytes}};
}

Json json_of(const DoctorReport& report) {
  Json json = Json::object();
  for (const auto& [subject, works, detail] : report.findings) {
    json[subject] = {{"ok", works}, {"detail", detail}};
  }
  return json;
}

}  // namespace

std::string to_json(const Report& report) {
  const Json json = std::visit([](const auto& each) { return json_of(each); }, report);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace polywell::tools
