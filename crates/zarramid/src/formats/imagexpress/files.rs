//! Finds a plate's pictures, and reads from their paths what each shows.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::Result;
use crate::formats::input::has_extension;
use crate::formats::measurement::well_at;
use crate::storage::{EntryKind, Location, is_ignored};
use crate::zarr::Well;

/// The plate, the well, the site, the wavelength, the mark of a preview, and the GUID.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let guid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    Regex::new(&format!(
        r"(?i)^(.*)_([a-z]{{1,2}}\d\d)(?:_s(\d{{1,4}}))?(?:_w(\d{{1,2}}))?(_thumb)?({guid})?\.tiff?$"
    ))
    .expect("it is a valid expression")
});

/// A picture, with the numbers in its path. Those that the path lacks are 0.
#[derive(Clone)]
pub(super) struct NamedPicture {
    /// The path within the plate's folder.
    pub path: String,
    pub plate: String,
    pub well: [u16; 2],
    pub site: u16,
    pub wavelength: u16,
    pub time: u16,
    pub step: u16,
    pub is_preview: bool,
    pub has_guid: bool,
}

impl NamedPicture {
    fn parse(folder: &str, name: &str, [time, step]: [u16; 2]) -> Option<Self> {
        let parts = NAME.captures(name)?;
        let number = |at| parts.get(at).map_or(Some(0), |digits| digits.as_str().parse().ok());
        let (row, column) = parts[2].parse::<Well>().ok()?.position()?;
        Some(Self {
            path: format!("{folder}{name}"),
            plate: parts[1].into(),
            well: [row as u16, column as u16],
            site: number(3)?,
            wavelength: number(4)?,
            time,
            step,
            is_preview: parts.get(5).is_some(),
            has_guid: parts.get(6).is_some(),
        })
    }

    /// Returns the picture of this wavelength at another place. `*` stands for its GUID.
    pub fn moved(&self, well: [u16; 2], site: u16, time: u16, step: u16) -> Self {
        let folders = [("TimePoint_", time), ("ZStep_", step)].into_iter();
        let folders = folders.filter(|(key, _)| self.path.to_lowercase().contains(&key.to_lowercase()));
        let folders =
            String::from_iter(folders.map(|(key, index)| format!("{key}{}/", u32::from(index) + 1)));
        let numbers = [("_s", site), ("_w", self.wavelength)].into_iter().filter(|&(_, number)| number > 0);
        let numbers = String::from_iter(numbers.map(|(key, number)| format!("{key}{number}")));
        let (name, guid) = (well_at(well).short_name(), if self.has_guid { "*" } else { "" });
        let extension = self.path.rsplit('.').next().unwrap_or_default();
        let path = format!("{folders}{}_{name}{numbers}{guid}.{extension}", self.plate);
        Self { path, well, site, time, step, ..self.clone() }
    }
}

/// The contents of a plate's folder.
pub(super) struct PlateFolder {
    pub location: Location,
    /// The paths of the `.HTD` files. An export repeats the first in each of its folders.
    pub settings: Vec<String>,
    pub pictures: Vec<NamedPicture>,
}

impl PlateFolder {
    /// Lists the plate in `folder`. MetaXpress keeps it two folders down, under its date and its number.
    ///
    /// With `only_first`, it stops at the first folder that has pictures.
    pub fn list(folder: &Location, only_first: bool) -> Result<Self> {
        let mut found = Self { location: folder.clone(), settings: Vec::new(), pictures: Vec::new() };
        loop {
            let mut names = visible_names(&found.location)?;
            found.add("", &names, [0, 0], only_first)?;
            let is_next = if is_date(&found.location.name()) { is_number } else { is_date };
            let is_top = found.location == *folder || is_date(&found.location.name());
            if !(found.pictures.is_empty() && is_top && names.iter().any(|name| is_next(name))) {
                return Ok(found);
            }
            names = found.location.filter_by_kind(EntryKind::Folder, names)?;
            let [only] = &names[..] else { return Ok(found) };
            let inner = found.location.join(only);
            // A date's folder that has the pictures itself is a plate of its own.
            if !is_next(only) || is_date(only) && !inner.list()?.iter().any(|name| is_number(name)) {
                return Ok(found);
            }
            (found.location, found.settings) = (inner, Vec::new());
        }
    }

    /// Adds the pictures among `names`, which are in the folder `within`, and those in its numbered folders.
    fn add(
        &mut self,
        within: &str,
        names: &[String],
        [time, step]: [u16; 2],
        only_first: bool,
    ) -> Result<()> {
        self.settings.extend(
            names.iter().filter(|name| has_extension(name, &["htd"])).map(|name| format!("{within}{name}")),
        );
        self.pictures.extend(names.iter().filter_map(|name| NamedPicture::parse(within, name, [time, step])));
        for name in names {
            let number = |prefix: &str| name.to_ascii_lowercase().strip_prefix(prefix)?.parse::<u16>().ok();
            let inner = match (number("timepoint_"), number("zstep_")) {
                _ if only_first && !self.pictures.is_empty() => break,
                (Some(time), _) if within.is_empty() => [time, 0],
                (_, Some(step)) if !within.to_ascii_lowercase().contains("zstep_") => [time, step],
                _ => continue,
            };
            let within = format!("{within}{name}/");
            let folder = self.location.join(within.trim_end_matches('/'));
            if folder.kind()? == Some(EntryKind::Folder) {
                self.add(&within, &visible_names(&folder)?, inner, only_first)?;
            }
        }
        Ok(())
    }
}

fn is_number(name: &str) -> bool {
    name.parse::<u32>().is_ok()
}

fn is_date(name: &str) -> bool {
    name.split('-').map(str::len).eq([4, 2, 2]) && name.split('-').all(is_number)
}

/// Whether MetaXpress gives a file or a folder such a name.
pub(super) fn is_own_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_numbered =
        ["timepoint_", "zstep_", ""].iter().any(|prefix| lower.strip_prefix(prefix).is_some_and(is_number));
    is_numbered || is_date(name) || NAME.is_match(name)
}

fn visible_names(folder: &Location) -> Result<Vec<String>> {
    Ok(folder.list()?.into_iter().filter(|name| !is_ignored(name)).collect())
}
