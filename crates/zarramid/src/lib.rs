//! The engine.
#![allow(dead_code, unused_imports)]
mod error;
mod grid;
mod ngff;
mod pixel;
mod source;
mod store;
