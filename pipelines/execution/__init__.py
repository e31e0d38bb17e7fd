"""A general engine that runs map and map-reduce jobs on a Beam runner.

A job is a list of small picklable task descriptions, a function and a `TaskContext`:

    context = TaskContext(settings.run, output_directory)
    with context.run_job():
        run_map(write_output_file, input_paths, context)

Bulk data and errors pass through files in `context.work_directory`, not through the runner.
"""
