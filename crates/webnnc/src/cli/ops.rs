//! `webnnc ops`.

use clap::Args;
use itertools::Itertools;
use serde_json::json;
use webnnc_format::source::suggest;
use webnnc_ir::error;

use super::output;
use crate::error::Result;
use crate::names::{is_dropped, onnx_operators, webnn_operators};
use crate::{OnnxOperator, Support, WebnnOperator};

/// Look up an operator by its ONNX or WebNN name, or list them all
#[derive(Args)]
#[command(after_help = "Examples:\n  webnnc ops Clip\n  webnnc ops resample2d --json")]
pub(super) struct Ops {
    /// A name in any letter case
    name: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print the manual's page of operators
    #[arg(long, hide = true, conflicts_with_all = ["name", "json"])]
    markdown: bool,
}

impl Ops {
    pub fn run(self) -> Result<()> {
        let (mut onnx, mut webnn) = (onnx_operators().collect_vec(), webnn_operators().collect_vec());
        if let Some(name) = &self.name {
            let known = onnx.iter().map(|each| each.name).chain(webnn.iter().map(|each| each.name));
            let unknown = suggest(error!("webnnc knows no ONNX or WebNN operator {name:?}"), name, known);
            onnx.retain(|operator| operator.is_called(name));
            webnn.retain(|operator| operator.name.eq_ignore_ascii_case(name));
            if onnx.is_empty() && webnn.is_empty() {
                return Err(unknown.with_help("`webnnc ops` lists them all").into());
            }
        }
        if self.json {
            let (onnx, webnn) = (onnx.iter().map(onnx_json), webnn.iter().map(webnn_json));
            output::line(format_args!(
                "{:#}",
                json!({"onnx": onnx.collect_vec(), "webnn": webnn.collect_vec()})
            ));
        } else if self.markdown {
            output::line(page(&onnx, &webnn));
        } else {
            for operator in &onnx {
                output::line(format_args!("ONNX {}: {}", with_opsets(operator), lowering(operator)));
            }
            for operator in &webnn {
                output::line(format_args!(
                    "WebNN {}: {}",
                    marked(operator.name),
                    sources(operator, with_opsets)
                ));
            }
        }
        Ok(())
    }
}

fn qualified(operator: &OnnxOperator) -> String {
    match operator.domain {
        "ai.onnx" => operator.name.into(),
        domain => format!("{domain}.{}", operator.name),
    }
}

fn opsets(operator: &OnnxOperator) -> String {
    [operator.opsets.start(), operator.opsets.end()].iter().dedup().join(" to ")
}

fn with_opsets(operator: &OnnxOperator) -> String {
    format!("{} (opset {})", qualified(operator), opsets(operator))
}

fn marked(webnn: &str) -> String {
    if is_dropped(webnn) { format!("{webnn} (dropped from WebNN)") } else { webnn.into() }
}

fn kind(support: Support) -> &'static str {
    match support {
        Support::Direct => "direct",
        Support::Decomposed => "decomposed",
        Support::Folded => "folded",
        Support::WebAssembly(_) => "webassembly",
        Support::Refused(_) => "refused",
    }
}

fn reason(operator: &OnnxOperator) -> Option<&'static str> {
    match operator.support {
        Support::WebAssembly(reason) | Support::Refused(reason) => Some(reason),
        _ => None,
    }
}

fn lowering(operator: &OnnxOperator) -> String {
    let details = operator.webnn.iter().map(|name| marked(name)).chain(reason(operator).map(String::from));
    [kind(operator.support).to_owned()].into_iter().chain(details).join(", ").replacen(", ", ": ", 1)
}

fn sources(operator: &WebnnOperator, spell: fn(&OnnxOperator) -> String) -> String {
    match &operator.onnx[..] {
        [] => "decomposed into several ONNX operators".into(),
        onnx => format!("direct: {}", onnx.iter().map(spell).join(", ")),
    }
}

fn onnx_json(operator: &OnnxOperator) -> serde_json::Value {
    json!({
        "name": operator.name,
        "domain": operator.domain,
        "opsets": {"first": operator.opsets.start(), "last": operator.opsets.end()},
        "support": kind(operator.support),
        "webnn": operator.webnn,
        "reason": reason(operator),
    })
}

fn webnn_json(operator: &WebnnOperator) -> serde_json::Value {
    let onnx = operator.onnx.iter().map(qualified).collect_vec();
    json!({"name": operator.name, "dropped": operator.is_dropped, "onnx": onnx})
}

fn page(onnx: &[OnnxOperator], webnn: &[WebnnOperator]) -> String {
    let (refused, lowered): (Vec<_>, Vec<_>) =
        onnx.iter().partition(|operator| matches!(operator.support, Support::Refused(_)));
    let lowered =
        lowered.iter().map(|each| format!("| {} | {} | {} |", qualified(each), opsets(each), lowering(each)));
    let refused =
        refused.iter().filter_map(|each| Some(format!("| {} | {} |", qualified(each), reason(each)?)));
    let webnn = webnn.iter().map(|each| format!("| {} | {} |", marked(each.name), sources(each, qualified)));
    let page = format!(
        include_str!("operators.md.in"),
        lowered = lowered.format("\n"),
        refused = refused.format("\n"),
        webnn = webnn.format("\n"),
    );
    page.trim_end().into()
}
