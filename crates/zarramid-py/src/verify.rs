//! The `verify` function.

use std::ffi::OsString;

use pyo3::{prelude::*, types::PyDict};
use zarramid::{Remark, VerifyOptions};

use crate::address::Address;
use crate::errors::call_engine;
use crate::monitor::Monitor;
use crate::options::options;

/// A report as plain values.
#[derive(IntoPyObject)]
pub struct Report {
    problems: Vec<(OsString, &'static str, String)>,
    more_problems: u64,
    notes: Vec<(OsString, String)>,
    more_notes: u64,
    repaired: Vec<(OsString, String)>,
    more_repaired: u64,
    chunks: u64,
}

#[pyfunction]
pub fn verify(
    py: Python,
    path: &Address,
    repair: bool,
    accept_missing: bool,
    keywords: &Bound<PyDict>,
    monitor: &mut Monitor,
) -> PyResult<Report> {
    let options = VerifyOptions { repair, accept_missing, limits: options(keywords)?.limits };
    let report = call_engine(py, || zarramid::verify(&path.0, &options, monitor))?;
    let pairs = |remarks: Vec<Remark>| remarks.into_iter().map(|it| (it.path.into(), it.message)).collect();
    Ok(Report {
        problems: report
            .problems
            .into_iter()
            .map(|it| (it.path.into(), it.kind.name(), it.message))
            .collect(),
        more_problems: report.more_problems,
        notes: pairs(report.notes),
        more_notes: report.more_notes,
        repaired: pairs(report.repaired),
        more_repaired: report.more_repaired,
        chunks: report.chunks,
    })
}
