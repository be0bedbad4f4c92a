# A target is fuzz_NAME.c, with seeds in seeds/NAME. The linker sends each call of a function under
# REPLACE to the target's __wrap_ version, so that no input can run a program or reach a network.
function(add_fuzzer name library)
  cmake_parse_arguments(ARG "" "" "SOURCES;REPLACE" ${ARGN})
  add_executable(fuzz_${name} fuzz_${name}.c ${ARG_SOURCES})
  target_link_libraries(fuzz_${name} ${library} fuzz_support)
  list(TRANSFORM ARG_REPLACE PREPEND -Wl,--wrap=)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${ARG_REPLACE})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
add_library(fuzz_support STATIC support.c cloud_case.c)
target_link_libraries(fuzz_support config engine)

add_fuzzer(hostlist base)
add_fuzzer(units cli)
add_fuzzer(config cli)
add_fuzzer(saved_types config SOURCES json_mutator.c)
add_fuzzer(requirements capacity)
add_fuzzer(slurm_nodes slurm)
add_fuzzer(slurm_jobs slurm)
add_fuzzer(slurm_conf slurm REPLACE process_run)
add_fuzzer(init cli)
add_fuzzer(trace sim)
add_fuzzer(history cli SOURCES json_mutator.c REPLACE place_ask)
add_fuzzer(url_file config)
add_fuzzer(batch_script cli)
add_fuzzer(job_formats cli)
add_fuzzer(login cli SOURCES json_mutator.c REPLACE http_get process_run slurm_mark_new g_usleep)
add_fuzzer(gpus machine REPLACE process_run)
add_fuzzer(proc machine REPLACE open openat fopen opendir getpid prlimit kill getpwuid
                                json_loadf json_dumpf amd_find_processes)
add_fuzzer(watcher machine)
add_fuzzer(boot_output daemon)
add_fuzzer(resume_file slurm SOURCES json_mutator.c)
add_fuzzer(script_reply cloud SOURCES json_mutator.c)
set(network http_client_new http_client_free http_send rsa_sign_base64 clock_now)
add_fuzzer(ec2 cloud SOURCES json_mutator.c conversation.c REPLACE ${network})
add_fuzzer(gce cloud SOURCES json_mutator.c conversation.c REPLACE ${network})
add_fuzzer(oci cloud SOURCES json_mutator.c conversation.c
           REPLACE ${network} oci_pace_take clock_timeval rsa_key_read EVP_PKEY_keygen)
add_fuzzer(requests daemon SOURCES json_mutator.c
           REPLACE getsockopt slurm_client_read slurm_client_change slurm_client_read_runs
                   slurm_client_read_exemptions
                   provider_call spawner_start spawner_stop runner_create runner_start
                   runner_cancel runner_adopt runner_catch_up runner_forget runner_forget_others
                   runner_destroy runner_recover runner_list conf_watch_start conf_watch_poll
                   runner_set_kill_wait runner_retime runner_signal runner_signal_steps
                   runner_can_steer gpu_watch_create
                   runner_boot_id request_hold_until_exit users_name process_start clock_now)
