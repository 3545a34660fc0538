//! The `verify` command.

use std::path::Path;

use serde_json::{Value, json};
use zarramid::{Limits, Remark, Report, Result, VerifyOptions};

use crate::addresses::Addresses;
use crate::args::VerifyArgs;
use crate::console::Console;
use crate::terminal;
use crate::text::pluralize;

/// Prints the report, and returns whether it has no problems.
pub fn verify(args: &VerifyArgs, addresses: &Addresses, interrupted: &dyn Fn() -> bool) -> Result<bool> {
    let VerifyArgs { repair, accept_missing, memory, threads, .. } = *args;
    let options = VerifyOptions { repair, accept_missing, limits: Limits { memory, threads } };
    let path = addresses.resolve(&args.path)?;
    let report = zarramid::verify(&path, &options, &mut Console::new(!args.no_progress, interrupted))?;
    terminal::print_result(if args.json {
        format!("{:#}", to_json(&report))
    } else {
        to_text(path.path(), &report)
    })?;
    Ok(report.ok())
}

fn to_json(report: &Report) -> Value {
    let remarks = |remarks: &[Remark]| {
        Value::from_iter(
            remarks.iter().map(|it| json!({"path": it.path.to_string_lossy(), "message": it.message})),
        )
    };
    let problems = report.problems.iter();
    let problems = problems
        .map(|it| json!({"path": it.path.to_string_lossy(), "kind": it.kind.name(), "message": it.message}));
    json!({
        "ok": report.ok(),
        "problems": Value::from_iter(problems),
        "more_problems": report.more_problems,
        "notes": remarks(&report.notes),
        "more_notes": report.more_notes,
        "repaired": remarks(&report.repaired),
        "more_repaired": report.more_repaired,
        "chunks": report.chunks,
    })
}

/// Formats one finding per line. Problems come last, where they stay in view.
fn to_text(path: &Path, report: &Report) -> String {
    let line = |label: &str, path: &Path, message: &str| format!("{label}: {}: {message}", path.display());
    let rest = |count: u64, noun: &str| (count > 0).then(|| format!("... and {}", pluralize(count, noun)));
    let mut lines = Vec::from_iter(report.notes.iter().map(|it| line("note", &it.path, &it.message)));
    lines.extend(rest(report.more_notes, "more note"));
    lines.extend(report.repaired.iter().map(|it| line("repaired", &it.path, &it.message)));
    lines.extend(rest(report.more_repaired, "more repair"));
    lines.extend(report.problems.iter().map(|it| line(it.kind.name(), &it.path, &it.message)));
    lines.extend(rest(report.more_problems, "more problem"));
    let problems = report.problems.len() as u64 + report.more_problems;
    let verdict = if report.ok() { "ok".into() } else { pluralize(problems, "problem") };
    lines.push(format!("{}: {verdict}; {} decoded", path.display(), pluralize(report.chunks, "chunk")));
    lines.join("\n")
}
