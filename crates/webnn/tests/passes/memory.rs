//! The limit on live tensors. Each boundary is where Chromium 158's tab crashes on building that graph.

use webnnc_ir::op::{Conv2d, DequantizeLinear, FilterLayout, Layout, QuantizeLinear};
use webnnc_ir::{Builder, DType, Dialect, Dim, ErrorKind, Origin, Port, Result, Tensor, Type, Value, dims};
use webnnc_webnn::{LegalGraph, Ports, Target, legalize};

/// Makes a tensor that takes a MiB for each unit of its size.
type Source<'a> = &'a dyn Fn() -> Result<Value>;
type Body = fn(&Builder, Source) -> Result<Value>;

fn corner(g: &Builder, x: Value) -> Result<Value> {
    g.slice(x, &[Dim::ZERO; 4], &[Dim::ONE; 4], &[1; 4])
}

fn in_nhwc(x: Value, filter: Value) -> Conv2d {
    Conv2d { input_layout: Layout::Nhwc, filter_layout: FilterLayout::Ohwi, ..Conv2d::new(x, filter) }
}

fn convolve(g: &Builder, x: Value) -> Result<Value> {
    let channels = g.shape(x)[3].as_usize().unwrap();
    let filter = g.constant(Tensor::new([64, 1, 1, channels], vec![1_f32; 64 * channels]))?;
    g.push(in_nhwc(x, g.cast(filter, g.dtype(x))?))
}

fn legal(size: Dim, dtype: DType, body: Body) -> Result<LegalGraph> {
    let g = Builder::new(Dialect::Extended);
    g.set_origin(Origin::new("Conv", "first", None));
    let source =
        || convolve(&g, g.input(&format!("x{}", g.node_count()), Type::new(dtype, dims![1, size, 4096, 1]))?);
    let value = body(&g, &source)?;
    legalize(&g.finish(vec![Port { name: "y".into(), value }]), &Target::portable(), Ports::Converted)
}

#[track_caller]
fn assert_boundary(fits: i64, crashes: i64, dtype: DType, body: Body) {
    let known = |size| legal(Dim::int(size), dtype, body);
    known(fits).unwrap();
    let error = known(crashes).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("MiB of tensors"), "{error}");
    assert_eq!(error.origin().map(Origin::name), Some("first"));

    let open = legal(Dim::symbol("n"), dtype, body).unwrap();
    let loads = |size: i64| {
        let given = |dim: Dim| dim.substitute(&|_| Some(Dim::int(size)));
        open.memory_guards().iter().all(|guard| guard.condition.map(given).is_proven())
    };
    assert!(loads(fits) && !loads(crashes));
}

#[test]
fn one_tensor_must_be_below_a_gibibyte_as_float32() {
    for dtype in [DType::F32, DType::F16] {
        assert_boundary(1000, 1030, dtype, |g, source| corner(g, source()?));
    }
}

#[test]
fn a_chain_holds_two_tensors() {
    assert_boundary(490, 520, DType::F32, |g, source| {
        corner(g, (0..5).try_fold(source()?, |x, _| convolve(g, x))?)
    });
}

#[test]
fn element_wise_steps_work_in_place_unless_their_operand_is_read_later() {
    assert_boundary(1000, 1030, DType::F32, |g, source| corner(g, g.tanh(g.add(source()?, 1)?)?));
    assert_boundary(490, 520, DType::F32, |g, source| {
        let x = source()?;
        corner(g, g.mul(x, g.sigmoid(x)?)?)
    });
}

#[test]
fn last_operands_are_computed_first() {
    assert_boundary(330, 380, DType::F32, |g, source| {
        (0..2).try_fold(corner(g, source()?)?, |sum, _| corner(g, g.add(sum, source()?)?))
    });
    assert_boundary(1000, 1030, DType::F32, |g, source| {
        (0..2).try_fold(corner(g, source()?)?, |sum, _| corner(g, g.add(source()?, sum)?))
    });
}

#[test]
fn an_int8_kernel_holds_only_integers() {
    let quantized = |size: i64| {
        let g = Builder::new(Dialect::Extended);
        let scale = g.constant(Tensor::new([1; 4], vec![1_f32]))?;
        let zero = g.constant(Tensor::new([1; 4], vec![0_i8]))?;
        let real = |integers| g.push(DequantizeLinear::new(integers, scale, zero));
        let mut x = g.input("x", Type::new(DType::I8, dims![1, size, 4096, 1]))?;
        for channels in [1, 64] {
            let filter = g.constant(Tensor::new([64, 1, 1, channels], vec![1_i8; 64 * channels]))?;
            x = g.push(QuantizeLinear::new(g.push(in_nhwc(real(x)?, real(filter)?))?, scale, zero))?;
        }
        let value = corner(&g, x)?;
        legalize(&g.finish(vec![Port { name: "y".into(), value }]), &Target::portable(), Ports::Converted)
    };
    quantized(1900).unwrap();
}

#[test]
fn outputs_do_not_count() {
    legal(1500.into(), DType::F32, |_, source| source()).unwrap();
}
