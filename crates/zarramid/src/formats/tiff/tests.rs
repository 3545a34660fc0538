//! Reads TIFFs that are built in memory, and checks that damaged ones never cause a panic.

use std::fs;
use std::io::Write;

use tempfile::TempDir;

use super::image::Tiff;
use super::structure::tag;
use crate::base::{ErrorKind, Region, Result, View, ViewMut};
use crate::formats::format::OpenRequest;
use crate::formats::input_file::InputFile;
use crate::formats::source::Source;
use crate::storage::Location;
use crate::zarr::AxisName;

/// A page of 8-bit pixels, for [`build`].
#[derive(Clone)]
struct TestPage {
    tags: Vec<(u16, u32)>,
    description: String,
    segments: Vec<Vec<u8>>,
}

impl TestPage {
    /// Makes four rows of four pixels that count up from `first`, in two strips.
    fn new(first: u8) -> Self {
        let segments = vec![(first..first + 8).collect(), (first + 8..first + 16).collect()];
        let blank = Self { tags: Vec::new(), description: String::new(), segments };
        let sized = blank.with(tag::IMAGE_WIDTH, 4).with(tag::IMAGE_LENGTH, 4);
        sized.with(tag::BITS_PER_SAMPLE, 8).with(tag::ROWS_PER_STRIP, 2)
    }

    fn with(mut self, tag: u16, value: u32) -> Self {
        self.tags.retain(|(other, _)| *other != tag);
        self.tags.push((tag, value));
        self
    }

    fn described(self, description: &str) -> Self {
        Self { description: description.into(), ..self }
    }

    fn compressed(mut self, code: u32) -> Self {
        for segment in &mut self.segments {
            *segment = match code {
                5 => weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8)
                    .encode(segment)
                    .unwrap(),
                8 => {
                    let mut encoder =
                        flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
                    encoder.write_all(segment).unwrap();
                    encoder.finish().unwrap()
                }
                50000 => zstd::bulk::compress(segment, 1).unwrap(),
                _ => segment.chunks(128).flat_map(|run| [&[run.len() as u8 - 1], run].concat()).collect(),
            };
        }
        self.with(tag::COMPRESSION, code)
    }
}

const CODECS: [u32; 4] = [5, 8, 32773, 50000];

/// Builds a little-endian classic TIFF, with each directory ahead of its values and its pixels.
fn build(pages: &[TestPage]) -> Vec<u8> {
    let mut file = b"II*\0\x08\0\0\0".to_vec();
    for (number, page) in pages.iter().enumerate() {
        let words = |values: &[u32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
        let lengths: Vec<_> = page.segments.iter().map(|segment| segment.len() as u32).collect();
        let values_start = file.len() + 2 + 12 * (page.tags.len() + 3) + 4;
        let mut end = (values_start + page.description.len() + 8 * lengths.len()) as u32;
        let pixels_start = end as usize;
        let mut offsets = Vec::new();
        for len in &lengths {
            offsets.push(end);
            end += len;
        }

        let mut fields: Vec<_> =
            page.tags.iter().map(|&(tag, value)| (tag, 4_u16, words(&[value]))).collect();
        fields.push((tag::IMAGE_DESCRIPTION, 2, page.description.clone().into()));
        fields
            .extend([(tag::STRIP_OFFSETS, 4, words(&offsets)), (tag::STRIP_BYTE_COUNTS, 4, words(&lengths))]);
        file.extend((fields.len() as u16).to_le_bytes());
        let mut values = Vec::new();
        for (tag, kind, mut bytes) in fields {
            file.extend([tag, kind].map(u16::to_le_bytes).as_flattened());
            file.extend((bytes.len() as u32 / if kind == 4 { 4 } else { 1 }).to_le_bytes());
            if bytes.len() > 4 {
                let offset = (values_start + values.len()) as u32;
                values.append(&mut bytes);
                bytes.extend(offset.to_le_bytes());
            }
            bytes.resize(4, 0);
            file.extend(bytes);
        }
        file.extend(if number + 1 < pages.len() { end } else { 0 }.to_le_bytes());
        file.extend(values);
        file.resize(pixels_start, 0);
        file.extend(page.segments.concat());
    }
    file
}

fn open_in(folder: &TempDir, bytes: &[u8], series: Option<usize>) -> Result<Tiff> {
    open_with(folder, bytes, OpenRequest::new(series.into(), false, &[]))
}

/// Opens pages that are refused unless the request is lenient.
fn open_leniently(pages: &[TestPage]) -> Tiff {
    let strict = open(pages).and_then(|tiff| read(&tiff, &Region::whole(&tiff.info.shape)));
    assert!(strict.unwrap_err().to_string().contains("--lenient"));
    open_with(&TempDir::new().unwrap(), &build(pages), OpenRequest::new(None::<usize>.into(), true, &[]))
        .unwrap()
}

fn open_with(folder: &TempDir, bytes: &[u8], request: OpenRequest) -> Result<Tiff> {
    let path = folder.path().join("a.tif");
    fs::write(&path, bytes).unwrap();
    Tiff::open(InputFile::open(&Location::new(path)?)?, request).map(|mut all| all.remove(0))
}

fn open(pages: &[TestPage]) -> Result<Tiff> {
    open_in(&TempDir::new().unwrap(), &build(pages), None)
}

fn read(tiff: &Tiff, region: &Region) -> Result<Vec<u8>> {
    let dtype = tiff.info.dtype;
    let (mut bytes, mut covered) = (vec![0xEE; region.volume() * dtype.size()], 0);
    tiff.reader().read(region, &mut |piece, view| {
        ViewMut::dense(&mut bytes, dtype, region.shape()).part(&piece.relative_to(region)).copy_from(view);
        covered += piece.volume();
        Ok(())
    })?;
    assert_eq!(covered, region.volume());
    Ok(bytes)
}

fn axes(tiff: &Tiff) -> (String, &[usize]) {
    (AxisName::spell(tiff.info.description.axis_names()), &tiff.info.shape)
}

/// Returns the first pixel of each plane.
fn corners(tiff: &Tiff) -> Vec<u8> {
    read(tiff, &Region::whole(&tiff.info.shape)).unwrap().into_iter().step_by(16).collect()
}

fn ome(sizes: &str, content: &str) -> String {
    let pixels =
        format!(r#"<Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="4" SizeY="4" SizeT="1" {sizes}>"#);
    format!("<OME><Image>{pixels}{content}</Pixels></Image></OME>")
}

#[test]
fn a_region_may_cut_through_segments_of_any_compression() {
    for page in CODECS.map(|code| TestPage::new(0).compressed(code)).into_iter().chain([TestPage::new(0)]) {
        assert_eq!(read(&open(&[page]).unwrap(), &Region::new(&[1, 1], &[2, 2])).unwrap(), [5, 6, 9, 10]);
    }
}

#[test]
fn a_huge_strip_comes_in_bands() {
    let (height, width) = (1100, 4096);
    let pixels: Vec<u8> = (0..height * width).map(|at| (at / 1000) as u8).collect();
    let page =
        TestPage { segments: vec![pixels.clone()], ..TestPage::new(0) }.with(tag::ROWS_PER_STRIP, u32::MAX);
    for code in CODECS {
        let page =
            page.clone().with(tag::IMAGE_LENGTH, height).with(tag::IMAGE_WIDTH, width).compressed(code);
        let tiff = open(&[page]).unwrap();
        let mut heights = Vec::new();
        let whole = Region::whole(&tiff.info.shape);
        let mut note = |piece: &Region, _: &View| {
            heights.push(piece.shape[0]);
            Ok(())
        };
        tiff.reader().read(&whole, &mut note).unwrap();
        assert_eq!(heights, [1024, 76]);
        assert!(read(&tiff, &whole).unwrap() == pixels);
    }
}

#[test]
fn strips_that_were_left_out_are_zero_only_on_request() {
    for mut page in [TestPage::new(1), TestPage::new(1).compressed(8)] {
        page.segments[0].clear();
        assert_eq!(read(&open_leniently(&[page]), &Region::new(&[1, 0], &[2, 1])).unwrap(), [0, 9]);
    }
}

#[test]
fn a_wrong_checksum_is_noticed() {
    let mut page = TestPage::new(0).compressed(8);
    *page.segments[1].last_mut().unwrap() ^= 1;
    assert_eq!(read(&open(&[page]).unwrap(), &Region::whole(&[4, 4])).unwrap_err().kind(), ErrorKind::Format);
}

#[test]
fn several_series_are_listed_and_thumbnails_are_not() {
    let thumbnail = TestPage::new(0).with(tag::IMAGE_WIDTH, 1).with(tag::NEW_SUBFILE_TYPE, 1);
    let pages = [TestPage::new(0), thumbnail, TestPage::new(0).with(tag::IMAGE_WIDTH, 3), TestPage::new(0)];
    let error = open(&pages).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().ends_with("0: zyx [2, 4, 4], uint8\n  1: yx [4, 3], uint8"), "{error}");
}

#[test]
fn an_imagej_stack_may_have_one_directory() {
    let folder = TempDir::new().unwrap();
    let mut bytes = build(&[TestPage::new(0).described("ImageJ=1\nimages=3\nframes=3")]);
    bytes.extend(16..48);
    let tiff = open_in(&folder, &bytes, None).unwrap();
    assert_eq!((axes(&tiff), corners(&tiff)), (("tyx".into(), &[3, 4, 4][..]), vec![0, 16, 32]));
    assert!(open_in(&folder, &bytes[..bytes.len() - 1], None).is_err());
}

#[test]
fn metadata_that_contradicts_the_pages_is_dropped_only_on_request() {
    let deep = format!("<OME>{}", "<a>".repeat(100_000));
    let too_many = ome(r#"SizeC="2" SizeZ="1""#, r#"<TiffData PlaneCount="3"/>"#);
    for description in ["ImageJ=1\nimages=3\nchannels=3", r#"{"shape": [3, 4, 4]}"#, &too_many, &deep] {
        let tiff = open_leniently(&[TestPage::new(0).described(description), TestPage::new(16)]);
        assert_eq!(axes(&tiff), ("zyx".into(), &[2, 4, 4][..]));
        assert!(tiff.info.axes_are_guessed && tiff.info.notices[0].contains("read as plain pages"));
    }
}

#[test]
fn an_ome_run_that_was_stopped_keeps_its_axes() {
    let description = ome(r#"SizeC="2" SizeZ="2""#, "<TiffData/>");
    let tiff =
        open_leniently(&[TestPage::new(1).described(&description), TestPage::new(2), TestPage::new(3)]);
    assert_eq!((axes(&tiff), corners(&tiff)), (("zcyx".into(), &[2, 2, 4, 4][..]), vec![1, 2, 3, 0]));
    assert!(tiff.info.notices.iter().any(|notice| notice.contains("a.tif: 1 of its 4 planes")));
}

#[test]
fn ome_planes_may_be_anywhere_in_the_folder_or_nowhere() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("b.tif"), build(&[TestPage::new(50)])).unwrap();
    let with_member = |name: &str| {
        let runs = format!(
            r#"<TiffData FirstZ="1" IFD="0"/><TiffData FirstC="1"><UUID FileName="{name}"/></TiffData>"#
        );
        let runs = format!(r#"{runs}<TiffData IFD="1"><UUID FileName="a.tif"/></TiffData>"#);
        let first = TestPage::new(7).described(&ome(r#"SizeC="2" SizeZ="2""#, &runs));
        open_in(&folder, &build(&[first, TestPage::new(20)]), None)
    };
    let tiff = with_member("b.tif").unwrap();
    assert_eq!((axes(&tiff), corners(&tiff)), (("zcyx".into(), &[2, 2, 4, 4][..]), vec![20, 50, 7, 0]));
    assert!(tiff.info.notices.last().unwrap().contains("a.tif: 1 of its 4 planes"));
    assert!(with_member("../b.tif").err().unwrap().to_string().contains("outside its folder"));
}

#[test]
fn truncation_and_loops_are_noticed_on_opening() {
    let (folder, page) = (TempDir::new().unwrap(), TestPage::new(0));
    let mut bytes = build(&[page.clone(), page.clone()]);
    assert!((0..bytes.len()).all(|len| open_in(&folder, &bytes[..len], None).is_err()));
    let next = 8 + 2 + 12 * (page.tags.len() + 3);
    bytes[next..next + 4].copy_from_slice(&8_u32.to_le_bytes());
    assert!(open_in(&folder, &bytes, None).err().unwrap().to_string().contains("loops"));
}

#[test]
fn no_damage_causes_a_panic() {
    let plain = TestPage::new(0);
    let tiled = plain.clone().with(tag::TILE_WIDTH, 4).with(tag::TILE_LENGTH, 2).with(tag::IMAGE_WIDTH, 3);
    let planar = plain.clone().with(tag::SAMPLES_PER_PIXEL, 2).with(tag::PLANAR_CONFIGURATION, 2);
    let wide = plain.clone().with(tag::IMAGE_WIDTH, 2).with(tag::BITS_PER_SAMPLE, 16);
    let runs = r#"<Channel Color="255"/><TiffData IFD="0" FirstZ="0" PlaneCount="2"/>"#;
    let firsts = [
        tiled.clone(),
        tiled.compressed(5).with(tag::PREDICTOR, 2),
        planar.with(tag::IMAGE_LENGTH, 2),
        wide.clone().compressed(8).with(tag::PREDICTOR, 3),
        wide.with(tag::BITS_PER_SAMPLE, 12).with(tag::FILL_ORDER, 2),
        plain.clone().compressed(32773).described("ImageJ=1\nimages=2\nchannels=2\nunit=\\u00B5m"),
        plain.clone().compressed(50000).described(r#"{"shape": [2, 4, 4], "axes": "TYX"}"#),
        plain.described(&ome(r#"SizeC="1" SizeZ="2""#, runs)),
    ];
    let (folder, mut state) = (TempDir::new().unwrap(), 1_u64);
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    for first in firsts {
        let intact = build(&[first.clone(), first.described("")]);
        assert!(open_in(&folder, &intact, None).is_ok());
        for _ in 0..600 {
            let mut bytes = intact.clone();
            for _ in 0..=random(3) {
                let at = random(bytes.len() - 4);
                match random(4) {
                    0 => bytes[at..at + 4].fill(0xFF),
                    1 => bytes[at] = random(18) as u8,
                    2 => bytes[at] = b'0' + random(10) as u8,
                    _ => bytes[at] ^= 1 << random(8),
                }
            }
            if let Ok(tiff) = open_in(&folder, &bytes, Some(0)) {
                _ = read(&tiff, &tiff.info.shape.iter().map(|&len| 0..len.min(8)).collect());
            }
        }
    }
}
