//! Keeps a second live writer out of an image on a file system without locks.

use std::fs::File;
use std::io::{ErrorKind as Os, Write};

use parking_lot::Mutex;

use super::private_dir::{CLAIM_PREFIX, PrivateDir};
use crate::base::{Error, ErrorKind, Result};

use crate::storage::location::Location;
use crate::storage::lock_owner::LockOwner;

/// The name prefix of a log's lock, which the log's writer holds to show that it is alive.
pub(crate) const WRITER_PREFIX: &str = "writer-";

/// The claims of this process, with its id, since a forked child inherits the list.
static HELD: Mutex<Vec<(u32, Location)>> = Mutex::new(Vec::new());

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
        let earlier = claims(private)?;
        check_all_dead(private, &earlier)?;
        let number = earlier.last().map_or(0, |(number, _)| number + 1);
        let file = private.folder.join(&format!("{CLAIM_PREFIX}{number}"));
        let mut new = File::create_new(file.path()).map_err(|cause| match cause.kind() {
            Os::AlreadyExists => claimed_error(private, &file),
            _ => file.failed("write it")(cause),
        })?;
        let mut claim = Self { files: vec![file.clone()], process: std::process::id() };
        HELD.lock().push((claim.process, file.clone()));
        let owner = serde_json::to_vec(&LockOwner::current()).expect("it is only numbers");
        // NFS shows the bytes to other machines only once the file is closed.
        new.write_all(&owner).map_err(file.failed("write it"))?;
        drop(new);
        // A writer that saw other claims than we did has chosen another number.
        let mut others = claims(private)?;
        others.retain(|(own, _)| *own != number);
        check_all_dead(private, &others)?;
        // Beside a dead claim, the marker is that writer's.
        (!others.is_empty()).then(|| private.mosaic_marker().remove_file()).transpose()?;
        check_no_locking_writer(private)?;
        claim.files.splice(..0, others.into_iter().map(|(_, file)| file));
        Ok(claim)
    }

    /// Fails if another process has claimed the node, or if this one has it open as a mosaic.
    pub fn check_none(private: &PrivateDir) -> Result<()> {
        let mut claims = claims(private)?;
        if !claims.is_empty() && !private.mosaic_marker().exists()? {
            let held = HELD.lock().clone();
            claims.retain(|(_, file)| {
                !held.iter().any(|(process, own)| *process == std::process::id() && own.is_same(file))
            });
        }
        check_all_dead(private, &claims)
    }
}

/// Returns the claims on a node in the order of their numbers. A bucket has leases instead.
fn claims(private: &PrivateDir) -> Result<Vec<(usize, Location)>> {
    let names = private.folder.local_path().map(|_| private.folder.list()).transpose()?.unwrap_or_default();
    let claim =
        |name: &String| Some((name.strip_prefix(CLAIM_PREFIX)?.parse().ok()?, private.folder.join(name)));
    let mut claims = Vec::from_iter(names.iter().filter_map(claim));
    claims.sort_by_key(|(number, _)| *number);
    Ok(claims)
}

/// Fails if a writer whose locks do work, as on another machine, is at work. Its next step will find our claim.
fn check_no_locking_writer(private: &PrivateDir) -> Result<()> {
    let is_sign =
        |file: &Location| file.name().starts_with(WRITER_PREFIX) || *file == private.mosaic_marker();
    let sign = private.folder.list()?.iter().map(|name| private.folder.join(name)).find(is_sign);
    sign.map_or(Ok(()), |file| Err(claimed_error(private, &file)))
}

/// The error names the latest claim, which is the one whose writer may be alive.
fn check_all_dead(private: &PrivateDir, claims: &[(usize, Location)]) -> Result<()> {
    for (_, file) in claims.iter().rev() {
        let is_dead =
            |bytes: Vec<u8>| serde_json::from_slice::<LockOwner>(&bytes).is_ok_and(|it| it.is_dead());
        if !file.read()?.is_none_or(is_dead) {
            return Err(claimed_error(private, file));
        }
    }
    Ok(())
}

fn claimed_error(private: &PrivateDir, claim: &Location) -> Error {
    let problem = format!(
        "another writer has it open, and they can't take turns, since file locks don't work for one of them. Close that \
         writer, or if it has died, delete {claim}"
    );
    Error::new(ErrorKind::Exists, problem).at(&private.node)
}

impl Drop for WriterClaim {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.files.iter().for_each(|file| drop(file.remove()));
            let mut held = HELD.lock();
            held.iter().position(|(_, file)| self.files.last() == Some(file)).map(|at| held.remove(at));
        }
    }
}
