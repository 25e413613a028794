//! The files that are given in place of a model by mistake, known by their first bytes.

pub(crate) struct Mistake {
    pub what: &'static str,
    pub help: &'static str,
}

const FROM_PYTORCH: &str = "export the model to ONNX first, with torch.onnx.export";
const FROM_TRANSFORMERS: &str =
    "use an ONNX export of the model, or make one from its repository with `optimum-cli export onnx`";

/// Where a format's signature lies, the signature, the format, and the next step.
const SIGNATURES: &[(usize, &[u8], &str, &str)] = &[
    (0, b"\x1f\x8b", "a gzip archive", "unpack it with `gunzip`, or `tar xzf` if it holds several files"),
    (0, b"\x28\xb5\x2f\xfd", "a Zstandard archive", "unpack it with `unzstd`"),
    (0, b"\xfd7zXZ\0", "an xz archive", "unpack it with `unxz`"),
    (257, b"ustar", "a tar archive", "unpack it with `tar xf`"),
    (
        0,
        b"PK\x03\x04",
        "a zip archive, such as a PyTorch checkpoint",
        "unpack it, or export the model to ONNX first",
    ),
    (0, b"\x80\x02", "a pickle, such as a PyTorch checkpoint", FROM_PYTORCH),
    (0, b"GGUF", "a GGUF file, which holds weights but no graph", FROM_TRANSFORMERS),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx, or Keras's `export`"),
    (0, b"\x93NUMPY", "a NumPy array", "give the path of an .onnx file"),
    (4, b"ORTM", "in ONNX Runtime's own .ort format", "give the .onnx file that it was made from"),
    (4, b"TFL3", "a TFLite model", "convert it with `python -m tf2onnx.convert --tflite`"),
    (8, b"{\"", "a safetensors file, which holds weights but no graph", FROM_TRANSFORMERS),
];

/// What a file that is no model is instead.
pub(crate) fn identify(bytes: &[u8]) -> Option<Mistake> {
    let has = |offset, signature| bytes.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(signature));
    let known = SIGNATURES.iter().find(|&&(offset, signature, ..)| has(offset, signature));
    let known = known.map(|&(_, _, what, help)| Mistake { what, help });
    failed_download(bytes).or(known).or_else(|| text_start(bytes).starts_with(b"<").then_some(PAGE))
}

const PAGE: Mistake =
    Mistake { what: "an HTML page", help: "download the raw file, not the page that shows it" };

/// What a download leaves in place of any file. These signatures are too long for weights to have by chance.
pub(crate) fn failed_download(bytes: &[u8]) -> Option<Mistake> {
    let starts_with = |signature: &[u8]| {
        text_start(bytes).get(..signature.len()).is_some_and(|start| start.eq_ignore_ascii_case(signature))
    };
    if starts_with(b"version https://git-lfs") {
        return Some(Mistake {
            what: "a Git LFS pointer",
            help: "run `git lfs pull`, or download the file itself",
        });
    }
    starts_with(b"<!doctype html").then_some(PAGE)
}

fn text_start(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}
