//! Calls of the elementwise operators and the reductions.

use super::*;

impl Draw {
    pub(super) fn elementwise(&self, name: &str) -> Result<Option<Op>> {
        let (shape, float, number) = (self.any_shape(0), self.pick(FLOATS), self.pick(NUMBERS));
        let any = |dtype| self.operand(dtype, &self.broadcastable(&shape));
        let positive = |dtype| self.positive(dtype, &self.broadcastable(&shape));
        let (signed, alpha, beta) = (self.pick(SIGNED), self.pick(&[0.25, 1.0, 2.0]), self.pick(&[0.0, 0.5]));
        Ok(Some(match name {
            "log" | "sqrt" | "reciprocal" => Unary::new(name.parse()?, positive(float)?).into(),
            "abs" | "neg" | "sign" | "relu" => Unary::new(name.parse()?, any(signed)?).into(),
            "identity" => Unary::new(name.parse()?, any(self.pick(ANY))?).into(),
            "div" | "pow" => Binary::new(name.parse()?, any(number)?, positive(number)?).into(),
            "logicalNot" => Predicate::new(name.parse()?, any(Bool)?).into(),
            _ if let Ok(kind) = name.parse() => Unary::new(kind, any(float)?).into(),
            _ if let Ok(kind) = name.parse() => Binary::new(kind, any(number)?, any(number)?).into(),
            _ if let Ok(kind) = name.parse() => Compare::new(kind, any(number)?, any(number)?).into(),
            _ if let Ok(kind) = name.parse() => Logical::new(kind, any(Bool)?, any(Bool)?).into(),
            _ if let Ok(kind) = name.parse() => {
                let special = || self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0]);
                Predicate::new(kind, self.filled(float, &shape, special)?).into()
            }
            "where" => Where::new(any(Bool)?, any(number)?, any(number)?).into(),
            "cast" if self.flag() => Cast::new(positive(self.pick(ANY))?, self.pick(ANY)).into(),
            "cast" => Cast::new(any(self.pick(&[I8, U8, I16, I32, I64]))?, self.pick(NUMBERS)).into(),
            "clamp" => {
                let [min_value, max_value] = [0, 1].map(|bound| self.flag().then_some(Number::from(bound)));
                Clamp { input: any(number)?, min_value, max_value }.into()
            }
            "elu" => Elu { input: any(float)?, alpha }.into(),
            "hardSigmoid" => HardSigmoid { input: any(float)?, alpha, beta }.into(),
            "leakyRelu" => LeakyRelu { input: any(float)?, alpha }.into(),
            "linear" => Linear { input: any(float)?, alpha, beta }.into(),
            "prelu" => Prelu::new(any(signed)?, any(signed)?).into(),
            "quantizeLinear" | "dequantizeLinear" => {
                let (integer, per_tensor) = (self.pick(&[I8, U8, I16]), self.flag());
                let blocks =
                    self.shape(0..=7).iter().map(|&size| if per_tensor { 1 } else { size }).collect_vec();
                let shape = blocks.iter().map(|&count| count * self.pick(&[1, 1, 2])).collect_vec();
                let scale = self.filled(float, &blocks, || self.pick(&[0.015625, 0.25, 0.5]))?;
                let zero_point = self.operand(integer, &blocks)?;
                match name {
                    "quantizeLinear" => {
                        QuantizeLinear::new(self.operand(float, &shape)?, scale, zero_point).into()
                    }
                    _ => DequantizeLinear::new(self.operand(integer, &shape)?, scale, zero_point).into(),
                }
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn reduction(&self, name: &str) -> Result<Option<Op>> {
        let (shape, float, number) = (self.any_shape(0), self.pick(FLOATS), self.pick(NUMBERS));
        let (axis, keep_dimensions) = (self.int(0..=shape.len()), self.flag());
        Ok(Some(match name {
            _ if let Ok(kind) = name.parse() => {
                let input = match kind {
                    ReduceKind::LogSum => self.positive(float, &shape)?,
                    ReduceKind::L2 | ReduceKind::LogSumExp | ReduceKind::Mean => {
                        self.operand(float, &shape)?
                    }
                    // Anything larger would soon leave 32 bits.
                    ReduceKind::Product => {
                        self.filled(number, &shape, || 1.0 + f64::from(self.int(0..=99) == 0))?
                    }
                    _ => self.operand(number, &shape)?,
                };
                let is_unbounded = matches!(kind, ReduceKind::Max | ReduceKind::Min) && number == I64;
                ensure!(!(is_unbounded && shape.contains(&0)), "the result is past 32 bits");
                Reduce { kind, input, axes: self.axes(shape.len()), keep_dimensions }.into()
            }
            _ if let Ok(kind) = name.parse() => {
                let (input, output_data_type) = (self.operand(number, &shape)?, self.pick(&[I32, I64]));
                ensure!(!shape.contains(&0), "nothing has no extreme");
                ArgMinMax { kind, input, axis, keep_dimensions, output_data_type }.into()
            }
            "cumulativeSum" => {
                let input = self.operand(number, &shape)?;
                CumulativeSum { input, axis, exclusive: self.flag(), reversed: self.flag() }.into()
            }
            "softmax" => Softmax::new(self.operand(float, &shape)?, axis).into(),
            _ => return Ok(None),
        }))
    }
}
