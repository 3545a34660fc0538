//! Keeps a second live writer out of an image on a file system without locks.

use std::fs::{self, File};
use std::io::{self, ErrorKind as Os, Write};

use super::private_dir::PrivateDir;
use crate::base::{Error, ErrorKind, Result};
use crate::storage::local::none_if_missing;
use crate::storage::location::Location;
use crate::storage::lock_owner::LockOwner;

pub(super) const CLAIM_PREFIX: &str = "claim-";

/// A file that only one writer can create. It is removed on drop.
///
/// A dead writer's claim is passed over, and never replaced: two writers could both believe that they had done so.
pub(crate) struct WriterClaim {
    /// The claims of dead writers, and then this one.
    files: Vec<Location>,
    process: u32,
}

impl WriterClaim {
    /// Claims the node, whose private folder must exist. Fails unless each earlier claim is known to be dead.
    pub fn take(private: &PrivateDir) -> Result<Self> {
        let (owner, mut files) =
            (serde_json::to_vec(&LockOwner::current()).expect("it is only numbers"), Vec::new());
        loop {
            let file = private.folder.join(&format!("{CLAIM_PREFIX}{}", files.len()));
            let created = File::create_new(file.path());
            files.push(file.clone());
            match created {
                Ok(mut new) => {
                    let claim = Self { files, process: std::process::id() };
                    new.write_all(&owner).map_err(file.failed("write it"))?;
                    // The previous writer may have cleared the dead claims since, and another may have made one anew.
                    let earlier = &claim.files[..claim.files.len() - 1];
                    return match earlier.iter().all(|file| is_dead(file).unwrap_or(false)) {
                        true => Ok(claim),
                        false => Err(claim.give_up(private)),
                    };
                }
                Err(cause) if cause.kind() != Os::AlreadyExists => {
                    return Err(file.failed("write it")(cause));
                }
                Err(_) if is_dead(&file).map_err(file.failed("read it"))? => {}
                Err(_) => return Err(claimed_error(private, &file)),
            }
        }
    }

    fn give_up(mut self, private: &PrivateDir) -> Error {
        let error = claimed_error(private, &self.files[0]);
        self.files.drain(..self.files.len() - 1);
        error
    }
}

fn is_dead(claim: &Location) -> io::Result<bool> {
    let bytes = none_if_missing(fs::read(claim.path()))?.unwrap_or_default();
    Ok(serde_json::from_slice::<LockOwner>(&bytes).is_ok_and(|owner| owner.is_dead()))
}

fn claimed_error(private: &PrivateDir, claim: &Location) -> Error {
    let problem = format!(
        "another writer has it open, and this file system has no locks that would let them take turns. Close that \
         writer, or if it has died, delete {claim}"
    );
    Error::new(ErrorKind::Exists, problem).at(&private.node)
}

impl Drop for WriterClaim {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.files.iter().for_each(|file| drop(file.remove()));
        }
    }
}
