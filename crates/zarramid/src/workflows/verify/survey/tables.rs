//! Checks that each table of an image or a plate can be read.

use serde_json::Value;

use super::walk::Survey;
use crate::base::Result;
use crate::workflows::verify::metadata::list;
use crate::workflows::verify::report::ProblemKind;
use crate::zarr::{LABELS, Node, TABLES, TableInfo, check_table, table_names};

impl Survey<'_> {
    /// Checks the tables in `group`. The arrays of an AnnData table are checked like any others too.
    pub(super) fn check_tables(&self, group: &Node) -> Result<()> {
        let Some(owner) = group.location.parent() else { return Ok(()) };
        let names = table_names(&owner).inspect_err(|error| self.findings.failure(&group.location, error));
        let Ok(names) = names else { return Ok(()) };
        let listed = group.attributes.get(TABLES).map_or(&[][..], list).iter().filter_map(Value::as_str);
        for name in listed.filter(|name| !names.iter().any(|own| own == name)) {
            let message =
                format!("it lists the table {name:?}, which is missing. Restore it, or take it off the list");
            self.findings.problem(&group.location, ProblemKind::Missing, message);
        }
        for name in names {
            self.workers.check()?;
            let table = group.location.join(&name);
            match check_table(&table) {
                Ok(true) => {}
                Ok(false) => {
                    self.findings.note(&table, "this table is in a form that zarramid can't read or check")
                }
                Err(error) => self.findings.failure(&table, &error),
            }
            let is_absent = |labels: &String| {
                owner.join(LABELS).descend(labels).and_then(|it| it.exists()).is_ok_and(|it| !it)
            };
            if let Some(labels) = TableInfo::read(&table).ok().and_then(|info| info.labels).filter(is_absent)
            {
                self.findings.note(
                    &table,
                    format!("it describes the labels {labels:?}, which the image doesn't have"),
                );
            }
        }
        Ok(())
    }
}
