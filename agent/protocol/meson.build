cxx.has_header('boost/json.hpp', required: true)

protocol_dep = declare_dependency(
  dependencies: model_dep,
  link_with: static_library(
    'protocol',
    'boost_json.cc',
    'client.cc',
    'framing.cc',
    'job_environment.cc',
    'json.cc',
    'json_parser.cc',
    'object_reader.cc',
    'varlink.cc',
    dependencies: model_dep,
  ),
)
