//! `model.d.ts`.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{DType, Type};

use crate::Description;
use crate::description::may_be_picture;
use crate::syntax::property;

const COMMON: &str = include_str!("../runtime/declarations/common.d.ts.in");
const MODEL: &str = include_str!("../runtime/declarations/model.d.ts.in");
const PICTURE: &str = include_str!("../runtime/declarations/picture.d.ts.in");
const STATE: &str = include_str!("../runtime/declarations/state.d.ts.in");
const GENERATE: &str = include_str!("../runtime/declarations/generate.d.ts.in");

pub(crate) fn generate(description: &Description) -> String {
    let mut declared = description.declared.clone();
    for (output, input) in &description.state {
        declared.outputs.shift_remove(output);
        declared.inputs.shift_remove(input);
    }
    let model = match description.generation {
        Some(_) => GENERATE.into(),
        None if description.state.is_empty() => MODEL.into(),
        None => format!("{MODEL}\n{STATE}"),
    };
    let dims = description.sizes().names().map(|name| format!("  {}: number;\n", property(name))).join("");
    let is_optional =
        |name: &str| description.unread.contains(name) || description.defaults.contains_key(name);
    let inputs = members(&declared.inputs, |name, ty| {
        let dtype = ty.dtype;
        let picture = if may_be_picture(name, ty) { " | Picture" } else { "" };
        let others = match dtype {
            DType::F16 => " | Uint16Array",
            _ if dtype.is_float() => "",
            _ => " | Int32Array | readonly (number | bigint)[]",
        };
        format!("{}: Input<{}{others}>{picture}", if is_optional(name) { "?" } else { "" }, array(dtype))
    });
    let outputs =
        members(&declared.outputs, |_, ty| format!(": Tensor<{}, '{}'>", array(ty.dtype), ty.dtype));
    let picture = if description.takes_pictures() { PICTURE } else { "" };
    format!(
        "/** The dimensions that the model leaves open. */
export interface Dims {{\n{dims}}}

export interface Inputs {{\n{inputs}}}

export interface Outputs {{\n{outputs}}}

{COMMON}{picture}
{model}
/** Chooses a back end, and downloads the weights. */
export function load(options?: LoadOptions): Promise<Model>;
"
    )
}

fn members(ports: &IndexMap<String, Type>, annotation: impl Fn(&str, &Type) -> String) -> String {
    let member = |(name, ty): (&String, &Type)| {
        // A dimension's name is the user's text, and must not end the comment.
        let summary = ty.to_string().replace("*/", "*\\/").replace(char::is_control, " ");
        format!("  /** {summary} */\n  {}{};\n", property(name), annotation(name, ty))
    };
    ports.iter().map(member).join("")
}

fn array(dtype: DType) -> String {
    let kind = match dtype {
        DType::F16 => return "Float16s".into(),
        _ if dtype.is_float() => "Float",
        _ if dtype.is_unsigned() => "Uint",
        _ => "Int",
    };
    format!(
        "{}{kind}{}Array",
        if dtype.is_integer() && dtype.bits() == 64 { "Big" } else { "" },
        dtype.bits()
    )
}
