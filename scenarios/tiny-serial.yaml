# Forty nodes of 1 ms in a row: the engine's own overhead is all that differs.
name: tiny-serial
nodes:
  n01: {time: 1ms}
  n02: {time: 1ms, after: n01}
  n03: {time: 1ms, after: n02}
  n04: {time: 1ms, after: n03}
  n05: {time: 1ms, after: n04}
  n06: {time: 1ms, after: n05}
  n07: {time: 1ms, after: n06}
  n08: {time: 1ms, after: n07}
  n09: {time: 1ms, after: n08}
  n10: {time: 1ms, after: n09}
  n11: {time: 1ms, after: n10}
  n12: {time: 1ms, after: n11}
  n13: {time: 1ms, after: n12}
  n14: {time: 1ms, after: n13}
  n15: {time: 1ms, after: n14}
  n16: {time: 1ms, after: n15}
  n17: {time: 1ms, after: n16}
  n18: {time: 1ms, after: n17}
  n19: {time: 1ms, after: n18}
  n20: {time: 1ms, after: n19}
  n21: {time: 1ms, after: n20}
  n22: {time: 1ms, after: n21}
  n23: {time: 1ms, after: n22}
  n24: {time: 1ms, after: n23}
  n25: {time: 1ms, after: n24}
  n26: {time: 1ms, after: n25}
  n27: {time: 1ms, after: n26}
  n28: {time: 1ms, after: n27}
  n29: {time: 1ms, after: n28}
  n30: {time: 1ms, after: n29}
  n31: {time: 1ms, after: n30}
  n32: {time: 1ms, after: n31}
  n33: {time: 1ms, after: n32}
  n34: {time: 1ms, after: n33}
  n35: {time: 1ms, after: n34}
  n36: {time: 1ms, after: n35}
  n37: {time: 1ms, after: n36}
  n38: {time: 1ms, after: n37}
  n39: {time: 1ms, after: n38}
  n40: {time: 1ms, after: n39}
