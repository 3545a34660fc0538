"""The speed and memory benchmarks. Start them with `bench/run`."""
