//! Threads, memory limits, progress and interruption.
//!
//! `workers` runs CPU-bound work on a pool and reports to a `monitor`; `task_queue` orders a pool's tasks.
//! `idle_threads` lets a pool's other threads help with one long read.
//! `parallel_map` is for I/O-bound work. `interrupt` lets blocked threads notice Ctrl-C.
//! `timing` measures locks and steps for the benchmark.

mod address_space;
pub(crate) mod idle_threads;
pub(crate) mod interrupt;
mod limits;
mod monitor;
mod parallel_map;
mod process;
mod task_queue;
mod timing;
mod workers;

pub(crate) use address_space::{
    address_space_left, affordable_threads, check_address_space, out_of_memory, require_address_space,
};
pub(crate) use interrupt::INTERRUPT_POLL_INTERVAL;
pub use interrupt::interruptible;
pub(crate) use limits::default_budget;
pub use limits::{Limits, parse_memory};
pub use monitor::Monitor;
pub(crate) use monitor::{NoticeBuffer, ProgressRange};
pub(crate) use parallel_map::{parallel_join, parallel_map};
pub(crate) use process::{PerProcess, default_threads, random_u64};
pub(crate) use task_queue::TaskQueue;
pub(crate) use timing::{TimedMutex, save_timings, timed};
pub(crate) use workers::{Workers, with_workers};
