#include "agent/api/json.h"

#include "agent/api/encode.h"

namespace bindd {

json::object to_json(const PartialRequest& request) {
  return *parse_json_object(encode(RequestObject{request}));
}

}  // namespace bindd
