//! The one table of back ends.

use webnnc_module::BackendInfo;
use webnnc_wasm::Wasm;
use webnnc_webgpu::Webgpu;
use webnnc_webnn::Webnn;

use super::Pipeline;

/// A back end that a module can have.
#[derive(Debug)]
pub struct Registration {
    pub(crate) info: &'static BackendInfo,
    pub(super) create: fn(&Pipeline) -> Box<dyn webnnc_module::Backend>,
}

/// From the most particular to the most general. The last of a module's must hold the whole model, and takes on
/// whatever the others cannot.
pub(crate) static BACKENDS: &[Registration] = &[
    Registration {
        info: &webnnc_webnn::INFO,
        create: |pipeline| Box::new(Webnn { target: pipeline.target.clone(), tuning: pipeline.tuning }),
    },
    Registration {
        info: &webnnc_webgpu::INFO,
        create: |pipeline| Box::new(Webgpu { tuning: pipeline.tuning, profiles: pipeline.profiles }),
    },
    Registration {
        info: &webnnc_wasm::INFO,
        create: |pipeline| Box::new(Wasm { tuning: pipeline.tuning, profiles: pipeline.profiles }),
    },
];

/// The back ends that have these names, in the table's order.
pub(crate) fn named(names: &[impl AsRef<str>]) -> Vec<&'static Registration> {
    BACKENDS.iter().filter(|backend| names.iter().any(|name| name.as_ref() == backend.info.name)).collect()
}

/// Which back ends a module gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// WebAssembly, WebGPU where that pays, and WebNN for the pages that ask for it.
    #[default]
    All,
    /// WebAssembly, and WebNN for the pages that ask for it.
    Both,
    /// WebNN alone. A model that is no static graph is refused.
    Webnn,
    /// WebGPU alone. A model with float64 or non-maximum suppression is refused.
    Webgpu,
    /// WebAssembly alone.
    Wasm,
}

impl Backend {
    pub(crate) fn list(self) -> Vec<&'static Registration> {
        match self {
            Self::All => BACKENDS.iter().collect(),
            Self::Both => named(&["webnn", "wasm"]),
            Self::Webnn => named(&["webnn"]),
            Self::Webgpu => named(&["webgpu"]),
            Self::Wasm => named(&["wasm"]),
        }
    }
}
