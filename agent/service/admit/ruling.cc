#include "agent/service/admit/ruling.h"

#include "agent/api/decode.h"

namespace bindd {

Ruling read_ruling(std::string_view output) {
  constexpr size_t kLongestMessage = 1000;
  VerifierAnswer answer;
  if (trim(output).empty()) return answer;
  BINDD_ASSIGN(const json::object object, parse_json_object(trim(output)));
  ObjectReader in(object, "");
  Decoder{in}(always("action"), answer.action);
  answer.message = printable(in.text("message").value_or("").substr(0, kLongestMessage));
  const json::object* fields = in.object("request");
  BINDD_TRY(in.finish());
  if (answer.action != VerifierAction::kChange) return answer;

  if (!fields) return invalid("request: this key is required when the action is \"change\"");
  ObjectReader request(*fields, "request.");
  answer.imposed = request.request();
  BINDD_TRY(request.finish());
  for (const auto& entry : *fields) {
    const RequestField* field = find_request_field(entry.key());
    if (field && entry.value().is_null()) answer.removed.push_back(field->key);
  }
  return answer;
}

}  // namespace bindd
