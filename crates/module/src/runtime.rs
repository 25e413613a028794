//! The hand-written part of a module. Its sources are in `runtime/`, and a module gets those that it asks for.

use std::collections::BTreeSet;

use itertools::Itertools;

macro_rules! parts {
    ($($part:ident = $file:literal: $($needed:ident),*;)*) => {
        /// A file of the runtime. Each comes after those that it needs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Part {
            $($part),*
        }

        impl Part {
            fn source(self) -> &'static str {
                match self {
                    $(Self::$part => include_str!(concat!("../runtime/", $file))),*
                }
            }

            fn needs(self) -> &'static [Self] {
                match self {
                    $(Self::$part => &[$(Self::$needed),*]),*
                }
            }
        }
    };
}

parts! {
    Arrays = "arrays.js": ;
    Sizes = "sizes.js": ;
    Host = "host.js": ;
    Random = "random.js": ;
    Ports = "ports.js": Arrays;
    Files = "files.js": Host;
    Bytes = "bytes.js": ;
    Weights = "weights.js": Bytes, Files;
    Model = "model.js": Ports, Sizes, Weights;
    Sampling = "sampling.js": ;
    Generator = "generate.js": Model, Random, Sampling;
    Constants = "webnn/constants.js": Arrays;
    Dequantize = "webnn/dequantize.js": Arrays;
    Session = "webnn/session.js": Ports;
    Webnn = "webnn/engine.js": Session, Sizes, Weights;
    WeightsFile = "webnn/weights-file.js": Arrays, Sizes;
    Wasm = "wasm/engine.js": Arrays, Files;
    Arena = "wasm/arena.js": ;
    Threads = "wasm/threads.js": ;
    Machine = "wasm/machine.js": Arena, Arrays, Random, Threads;
    Server = "wasm/server.js": Host, Machine;
    Decoder = "wasm/decoder.js": Sampling, Server;
}

/// These parts and all that they need, without imports, exports, comments, annotations and indentation.
pub fn code(parts: impl IntoIterator<Item = Part>) -> String {
    let (mut included, mut pending) = (BTreeSet::new(), parts.into_iter().collect_vec());
    while let Some(part) = pending.pop() {
        pending.extend(part.needs().iter().filter(|_| !included.contains(&part)));
        included.insert(part);
    }
    let is_code = |line: &&str| {
        !line.starts_with("import ")
            && !["//", "* ", "*/"].iter().any(|start| line.trim_start().starts_with(start))
    };
    let lines = included.into_iter().flat_map(|part| part.source().lines()).filter(is_code);
    let bare = lines.map(|line| without_annotations(line.strip_prefix("export ").unwrap_or(line)));
    bare.filter(|line| !line.trim().is_empty()).map(|line| format!("{}\n", line.trim())).collect()
}

fn without_annotations(line: &str) -> String {
    let mut parts = line.split("/**");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("*/")?.1.trim_start()))).collect()
}
