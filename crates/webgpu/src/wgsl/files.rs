//! The files in `shaders/`.

use std::sync::LazyLock;

use itertools::chain;
use rustc_hash::FxHashMap;

use super::parse::{Declaration, File};

/// Each file's name and text.
macro_rules! sources {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../../shaders/", $folder, $name, ".wgsl")))),*]
    };
}

/// The shaders, and the parts that they import.
pub(super) static SHADERS: LazyLock<FxHashMap<&str, File>> = LazyLock::new(|| {
    let shaders = sources!("":
        "attention", "gather", "index_check", "long_product", "lookup", "map", "merge_attention", "nonzero",
        "normalize", "place", "position", "product", "reduce", "scan", "scatter", "softmax", "sort",
        "sum_parts", "thin_attention", "thin_product", "window"
    );
    let parts = sources!("parts/":
        "byte_tile", "faults", "geometry", "heads", "matrix", "octet", "pieces", "rows", "tally", "team",
        "team_sum", "tile"
    );
    chain(shaders, parts).map(|(name, text)| (name, File::parse(text))).collect()
});

pub(super) static LIBRARY: LazyLock<FxHashMap<&str, Declaration>> = LazyLock::new(|| {
    let files = sources!("library/":
        "bits", "cast", "elementary", "float", "grid", "integer", "long", "narrow", "power", "trigonometry"
    );
    let declarations = files.into_iter().flat_map(|(_, text)| File::parse(text).declarations);
    declarations.map(|declaration| (declaration.name, declaration)).collect()
});
