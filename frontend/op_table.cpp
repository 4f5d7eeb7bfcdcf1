#include "frontend/op_table.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <unordered_map>

#include "support/error.h"

namespace polywell::frontend {
namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + separator.size(), text.size()));
  }
  return parts;
}

Value parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "true" || text == "false") return text == "true";
  if (text.front() == '\'') return text.substr(1, text.size() - 2);
  if (const auto dtype = parse_dtype(text)) return *dtype;
  double number = 0;
  std::from_chars(text.begin(), text.end(), number);
  if (text.find_first_of(".e") != std::string_view::npos) return number;
  return static_cast<int64_t>(number);
}

Op parse_row(OpRow row, std::string_view category) {
  const size_t open = row.signature.find('(');
  const std::vector<std::string_view> names = split(row.signature.substr(0, open), "|");
  const std::string_view list = row.signature.substr(open + 1, row.signature.size() - open - 2);

  Op op{.define = std::move(row.define)};
  op.description.name = names[0];
  op.description.category = category;
  op.description.signature = fmt::format("{}({})", names[0], list);
  op.description.aliases = {names.begin() + 1, names.end()};
  for (std::string_view text : split(list, ", ")) {
    OpDescription::Parameter parameter{.is_variadic = text.front() == '*'};
    const std::vector<std::string_view> sides = split(text.substr(parameter.is_variadic), "=");
    parameter.name = sides[0];
    if (sides.size() == 2) parameter.default_value = sides[1];
    op.defaults.push_back(sides.size() == 2 ? parse_default(sides[1]) : Value());
    op.description.parameters.push_back(std::move(parameter));
  }
  return op;
}

const std::vector<Op>& all_ops() {
  static const std::vector<Op> ops = [] {
    const std::pair<std::string_view, OpRows (*)()> parts[] = {{"pointwise", arithmetic_ops},
                                                               {"pointwise", logic_ops},
                                                               {"pointwise", activation_ops},
                                                               {"view", view_ops},
                                                               {"view", assembly_ops},
                                                               {"indexing", indexing_ops},
                                                               {"indexing", embedding_ops},
                                                               {"scatter", scatter_ops},
                                                               {"factory", factory_ops},
                                                               {"random", random_ops},
                                                               {"reduction", reduction_ops},
                                                               {"scan", scan_ops},
                                                               {"order", order_ops},
                                                               {"window", pooling_ops},
                                                               {"window", convolution_ops},
                                                               {"window", interpolation_ops},
                                                               {"product", product_ops},
                                                               {"product", einsum_ops},
                                                               {"product", attention_ops},
                                                               {"composite", softmax_ops},
                                                               {"composite", normalization_ops},
                                                               {"gradient", gradient_ops},
                                                               {"external", external_ops},
                                                               {"result", result_ops}};
    std::vector<Op> table;
    for (const auto& [category, rows] : parts) {
      for (OpRow& row : rows()) table.push_back(parse_row(std::move(row), category));
    }
    return table;
  }();
  return ops;
}

}  // namespace

Outcome::Outcome(const std::vector<Val>& results) {
  Value::List list;
  for (const Val& result : results) list.emplace_back(Trace::current().tensor_of(result));
  value = std::move(list);
}

const Op* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Op*> index;
    for (const Op& op : all_ops()) {
      ensure(index.emplace(op.description.name, &op).second, "two ops share a name");
      for (const std::string& alias : op.description.aliases) {
        ensure(index.emplace(alias, &op).second, "two ops share a name");
      }
    }
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace polywell::frontend

namespace polywell {

const std::vector<OpDescription>& list_ops() {
  static const std::vector<OpDescription> descriptions = [] {
    std::vector<OpDescription> list;
    for (const frontend::Op& op : frontend::all_ops()) list.push_back(op.description);
    return list;
  }();
  return descriptions;
}

}  // namespace polywell
