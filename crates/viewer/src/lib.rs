//! The viewer: one HTML file that works offline. Its sources are in `page/`.

mod cost;
mod of_graph;
mod picture;
mod profile;
mod stored;

use itertools::Itertools;
use webnnc_ir::Graph;

pub use cost::{AssumedSizes, flops};
pub use of_graph::Part;
pub use picture::{Picture, Placement, Role, Step, TensorInfo, group_name, scope_of};
pub use profile::{Measurement, Timing};

const TEMPLATE: &str = include_str!("../page/page.html");
const STYLE: &str = include_str!("../page/viewer.css");
const LAYOUT_LIBRARY: &str = include_str!("../page/vendor/dagre.min.js");
const LAYOUT_LICENCE: &str = include_str!("../page/vendor/dagre.min.js.LEGAL.txt");

/// Joined into one module, so each may use those before it.
const SOURCES: &[&str] = &[
    include_str!("../page/dom.js"),
    include_str!("../page/words.js"),
    include_str!("../page/item.js"),
    include_str!("../page/parts.js"),
    include_str!("../page/tree.js"),
    include_str!("../page/wiring.js"),
    include_str!("../page/column.js"),
    include_str!("../page/layout.js"),
    include_str!("../page/draw.js"),
    include_str!("../page/camera.js"),
    include_str!("../page/shading.js"),
    include_str!("../page/walk.js"),
    include_str!("../page/address.js"),
    include_str!("../page/panel.js"),
    include_str!("../page/search.js"),
    include_str!("../page/theme.js"),
    include_str!("../page/main.js"),
];

/// The viewer for a graph.
pub fn page(graph: &Graph, title: &str) -> String {
    Picture::of_graph(graph, title).to_html()
}

impl Picture {
    pub fn to_html(&self) -> String {
        // Without `<`, nothing in the data can end its element or start a comment.
        let data = serde_json::to_string(self).expect("its keys are strings").replace('<', "\\u003c");
        let library = LAYOUT_LIBRARY.lines().filter(|line| !line.starts_with("//# sourceMap")).join("\n");
        let code = SOURCES
            .iter()
            .flat_map(|source| source.lines())
            .filter(|line| !line.starts_with("import "))
            .join("\n");
        let scripts = format!(
            "<script type=\"application/json\" id=\"picture\">{data}</script>\n\
             <script>\n{LAYOUT_LICENCE}{library}\n</script>\n\
             <script type=\"module\">\n{code}\n</script>"
        );
        TEMPLATE
            .replace("<!-- style -->", &format!("<style>\n{STYLE}</style>"))
            .replace("<!-- scripts -->", &scripts)
    }
}
