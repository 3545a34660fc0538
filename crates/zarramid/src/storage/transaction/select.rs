//! Chooses the transaction for a store.

use super::copies::CopyTransaction;
use super::interface::Transaction;
use super::renames::RenameTransaction;
use crate::storage::location::Location;

impl Location {
    pub fn transaction(&self) -> Box<dyn Transaction + '_> {
        self.object_store().map_or(Box::new(RenameTransaction), |objects| {
            Box::new(CopyTransaction::new(objects, self)) as Box<dyn Transaction>
        })
    }
}
