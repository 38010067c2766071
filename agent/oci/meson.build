oci_sources = files('container.cc', 'container_gpus.cc', 'json_edit.cc', 'lifecycle.cc', 'main.cc',
                    'runtime.cc', 'runtime_call.cc', )
