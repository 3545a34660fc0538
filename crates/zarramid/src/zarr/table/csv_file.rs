//! Reads a CSV file as a spreadsheet or a person may have saved it, and writes it back in the same form.

use std::borrow::Cow;
use std::io::Read;

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::csv_numbers::{DecimalMark, MarkEvidence, is_number};
use super::csv_summary::summary_row;
use super::kind::{ColumnChoice, FIELD_INDEX, LABEL, invalid, is_coordinate};
use super::values::{ColumnValues, TableCell};
use crate::base::{Error, Result};
use crate::storage::Location;

pub(super) const CSV_FILE: &str = "table.csv";
const MAX_TITLES: usize = 4;

pub(super) struct CsvFile {
    pub location: Location,
    /// Cells are kept as bytes, so that a file that isn't UTF-8 is written back unchanged.
    records: Vec<ByteRecord>,
    separator: u8,
    /// The position in a record and the name of each column.
    header: Vec<(usize, String)>,
    /// The numbers of the records that hold data.
    rows: Vec<usize>,
}

fn cell(record: &ByteRecord, at: usize) -> Cow<'_, str> {
    match String::from_utf8_lossy(record.get(at).unwrap_or_default()) {
        Cow::Borrowed(text) => text.trim().into(),
        Cow::Owned(text) => text.trim().to_owned().into(),
    }
}

/// Returns the positions of the cells that aren't empty.
fn filled(record: &ByteRecord) -> impl Iterator<Item = usize> {
    (0..record.len()).filter(|&at| !cell(record, at).is_empty())
}

fn is_word(text: &str) -> bool {
    !is_number(text) && matches!(DecimalMark::Point.parse(text), TableCell::Text(_))
}

/// Returns the usual spelling of `name`, if readers look for that column.
fn standard_name(name: &str, index: Option<&str>) -> Option<String> {
    let plain = name.to_lowercase().replace([' ', '-'], "_");
    let is_same = |known: &&str| known.to_lowercase().replace('_', "") == plain.replace('_', "");
    let known = index.into_iter().chain([FIELD_INDEX, LABEL]).find(is_same).map(String::from);
    known.or_else(|| is_coordinate(plain.trim_end_matches("_original")).then_some(plain))
}

/// Removes the apostrophe that keeps a spreadsheet from running `text` as a formula.
fn unescaped(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(text)
}

impl CsvFile {
    /// Reads `file` if it exists, and finds its separator, its header and its rows of data.
    pub fn read(file: &Location) -> Result<Option<Self>> {
        let Some(opened) = file.open()? else { return Ok(None) };
        let mut decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(opened.into_stream());
        let mut text = Vec::new();
        decoded.read_to_end(&mut text).map_err(|cause| Error::io(file, "read it", cause))?;
        let split = |separator| {
            let reader = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(&*text);
            reader.into_byte_records().collect::<csv::Result<Vec<_>>>().map_err(|cause| invalid(file, cause))
        };
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(&text).map(|found| found.dialect.delimiter);
        let mut separator = sniffed.ok().filter(|separator| b";\t|".contains(separator)).unwrap_or(b',');
        let mut records = split(separator)?;
        // Decimal commas look like separators, but leave the true one in the first cell of each line.
        let has =
            |mark: &u8| records.len() > 2 && records.iter().skip(1).all(|record| record[0].contains(mark));
        if let Some(mark) =
            [b';', b'\t'].into_iter().find(|mark| separator == b',' && !text.contains(&b'"') && has(mark))
        {
            (separator, records) = (mark, split(mark)?);
        }
        let mut own =
            Self { location: file.clone(), records, separator, header: Vec::new(), rows: Vec::new() };
        let last = own.records.last().and_then(|record| record.iter().next_back()).unwrap_or_default();
        if last.contains(&b'\n') && text.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
            return Err(own.invalid_line(
                own.records.len() - 1,
                "opens a quotation mark that is never closed. Close it",
            ));
        }
        own.find_rows().map(|()| Some(own))
    }

    /// Returns an error that names the line of the record `number`, and how it begins.
    fn invalid_line(&self, number: usize, problem: &str) -> Error {
        let record = &self.records[number];
        let line = record.position().map_or(0, csv::Position::line);
        let start = String::from_iter(cell(record, filled(record).next().unwrap_or(0)).chars().take(40));
        Error::format(&self.location, format_args!("line {line}, which begins with {start:?}, {problem}"))
    }

    fn find_rows(&mut self) -> Result<()> {
        let (records, mut used, mut last_uses) = (&self.records, Vec::new(), Vec::new());
        for (number, record) in records.iter().enumerate() {
            last_uses.resize(last_uses.len().max(record.len()), 0);
            used.extend((filled(record).map(|at| last_uses[at] = number).count() > 0).then_some(number));
        }
        let Some(&first) = used.first() else {
            return Err(Error::format(
                &self.location,
                "it is empty, and lacks even its header. Restore the file",
            ));
        };
        // The header names each column that has data. Only the first may lack a name, as pandas writes its index.
        let names_all = |&number: &usize| {
            (1..last_uses.len()).all(|at| last_uses[at] <= number || !cell(&records[number], at).is_empty())
        };
        let has_numbers =
            |&number: &usize| filled(&records[number]).any(|at| is_number(&cell(&records[number], at)));
        let is_known = |&number: &usize| {
            let is_known = |at| standard_name(&cell(&records[number], at), None).is_some();
            names_all(&number) && !has_numbers(&number) && filled(&records[number]).any(is_known)
        };
        // A title may be as wide as the header, which a known name then tells apart.
        let known = used
            .iter()
            .take(MAX_TITLES + 1)
            .take_while(|number| **number == first || !has_numbers(number))
            .position(is_known);
        let titles = known.or(used.iter().position(names_all)).unwrap_or(0);
        let (header, width) = (&records[used[titles]], filled(&records[used[titles]]).count());
        let numbers = filled(header).filter(|&at| is_number(&cell(header, at))).count();
        // Without numbers below it, a row of text doesn't stand out as the header.
        let widest_title = match known {
            Some(_) => usize::MAX,
            None if used[titles + 1..].iter().any(has_numbers) => (width / 2).max(2),
            None => 1,
        };
        let is_title = |&number: &usize| filled(&records[number]).count() <= widest_title;
        if numbers == width && titles == 0 {
            return Err(self.invalid_line(first, "holds numbers and no names. Add a header above it"));
        }
        if titles > 0 && (numbers > 0 || !used[..titles].iter().all(is_title)) {
            let widest = used[..titles].iter().rev().max_by_key(|&&number| filled(&records[number]).count());
            let problem = "doesn't name each column that has values. Name them all, or remove what stands beside the table";
            return Err(self.invalid_line(*widest.unwrap_or(&first), problem));
        }

        let has_unnamed_index = cell(header, 0).is_empty() && last_uses[0] > used[titles];
        let named = filled(header).map(|at| (at, cell(header, at).into_owned()));
        self.header = has_unnamed_index.then(|| (0, "index".into())).into_iter().chain(named).collect();
        // Files that were joined repeat their header.
        let is_header =
            |number: usize| self.header.iter().all(|&(at, _)| cell(&records[number], at) == cell(header, at));
        self.rows = used[titles + 1..].iter().copied().filter(|&number| !is_header(number)).collect();
        let end = self.header.last().map_or(0, |(at, _)| at + 1);
        if let Some(&short) = self.rows.iter().find(|&&number| records[number].len() < end) {
            let problem = format!(
                "has only {} of the {end} cells. Complete the line, or remove it",
                records[short].len()
            );
            return Err(self.invalid_line(short, &problem));
        }
        if let [second, rest @ ..] = &self.rows[..]
            && rest.len() > 1
            && self.header.iter().all(|&(at, _)| is_word(&cell(&records[*second], at)))
            && self.header.iter().any(|&(at, _)| rest.iter().all(|&row| is_number(&cell(&records[row], at))))
        {
            let problem = "has only words, where the rows below have numbers. Leave one line of names, and remove titles and units";
            return Err(self.invalid_line(*second, problem));
        }
        Ok(())
    }

    /// Returns the position, the standard name and the decimal mark of each chosen column. Text has no mark.
    fn chosen(&self, choice: ColumnChoice) -> Result<Vec<(usize, String, Option<DecimalMark>)>> {
        let texts = |at: usize| {
            self.rows.iter().map(move |&row| str::from_utf8(&self.records[row][at]).unwrap_or(",").trim())
        };
        let evidence = Vec::from_iter(self.header.iter().map(|&(at, _)| MarkEvidence::of(texts(at))));
        let table = MarkEvidence {
            has_points: evidence.iter().flatten().any(|it| it.has_points),
            has_commas: evidence.iter().flatten().any(|it| it.has_commas),
            ambiguous: None,
        };
        let mut chosen = Vec::new();
        for (number, ((at, given), evidence)) in self.header.iter().zip(evidence).enumerate() {
            let standard = standard_name(given, choice.info.index.as_deref());
            let name = standard.filter(|name| self.header.iter().all(|(_, own)| own != name));
            let name = name.unwrap_or_else(|| unescaped(given).into());
            let holds_names = choice.only_rois && !is_coordinate(&name)
                || choice.is_index(&name) && choice.info.has_integer_index == Some(false);
            let is_unclear = |cell: &str| {
                let problem = format!(
                    "in the column {name}, {cell} may have decimals or thousands. Save the numbers with another \
                     count of decimals, and without separators for thousands"
                );
                Error::format(&self.location, problem)
            };
            if choice.takes(number, &name) {
                let mark = evidence.filter(|_| !holds_names).map(|it| it.mark(table, self.separator));
                let mark = mark.transpose().map_err(is_unclear)?;
                chosen.push((*at, name, mark));
            }
        }
        Ok(chosen)
    }

    pub fn columns(&self, choice: ColumnChoice) -> Result<Vec<(String, ColumnValues)>> {
        let is_garbled = |record: &ByteRecord| str::from_utf8(record.as_slice()).is_err();
        if let Some(number) = self.records.iter().position(is_garbled).filter(|_| !choice.only_rois) {
            return Err(self.invalid_line(number, "is not in UTF-8. Save the file as \"CSV UTF-8\""));
        }
        let column = |(at, name, mark): (usize, String, Option<DecimalMark>)| {
            let texts = Vec::from_iter(self.rows.iter().map(|&row| cell(&self.records[row], at)));
            let cells = mark.map(|mark| Vec::from_iter(texts.iter().map(|text| mark.parse(text))));
            let values =
                match cells.filter(|cells| !cells.iter().any(|cell| matches!(cell, TableCell::Text(_)))) {
                    Some(cells) => ColumnValues::of(cells.into_iter()),
                    None => ColumnValues::Text(texts.iter().map(|text| unescaped(text).into()).collect()),
                };
            (name, values)
        };
        let columns = Vec::from_iter(self.chosen(choice)?.into_iter().map(column));
        let record = |row: usize| &self.records[self.rows[row]];
        let name = |row: usize| cell(record(row), self.header[0].0);
        let is_note = |&row: &usize| {
            self.header.len() > 1
                && filled(record(row)).count() == 1
                && is_word(&name(row))
                && is_number(&name(row - 1))
        };
        if let Some(row) = summary_row(&columns, self.rows.len(), name) {
            return Err(
                self.invalid_line(self.rows[row], "sums up other rows, and is no row of data. Remove it")
            );
        }
        match (1..self.rows.len()).next_back().filter(is_note) {
            Some(row) => Err(self.invalid_line(self.rows[row], "is a note, and no row of data. Remove it")),
            None => Ok(columns),
        }
    }

    /// Returns the file with `change` applied to the numbers of each coordinate column. All else stays as it is.
    pub fn with_coordinates(
        mut self,
        choice: ColumnChoice,
        change: impl Fn(&str, f64) -> Option<f64>,
    ) -> Result<Vec<u8>> {
        let chosen = self.chosen(choice)?;
        let has_commas = chosen.iter().any(|(.., mark)| *mark == Some(DecimalMark::Comma));
        let written = if has_commas { DecimalMark::Comma } else { DecimalMark::Point };
        for &row in &self.rows {
            let record = &self.records[row];
            let changed = |at: usize| {
                let ((_, name, mark), text) =
                    (chosen.iter().find(|column| column.0 == at)?, cell(record, at));
                let number = Some(mark.as_ref()?.parse(&text).to_f64())
                    .filter(|it| !it.is_nan())
                    .or(text.parse().ok());
                change(name, number.filter(|it| it.is_finite())?)
                    .map(|number| written.format(number).into_bytes())
            };
            self.records[row] =
                (0..record.len()).map(|at| changed(at).unwrap_or_else(|| record[at].into())).collect();
        }
        Ok(to_bytes(&self.records, self.separator))
    }
}

pub(super) fn to_bytes(records: &[ByteRecord], separator: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).flexible(true).from_writer(Vec::new());
    let written = records.iter().try_for_each(|record| writer.write_record(record));
    written.ok().and_then(|()| writer.into_inner().ok()).expect("memory takes any bytes")
}
