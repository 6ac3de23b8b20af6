root: true
extends: eslint:recommended
env:
  browser: true
  es6: true
parserOptions:
  ecmaVersion: 2020
rules:
  # The files share one scope in the page; tsc checks the names across them.
  no-undef: off
  eqeqeq: error
  max-len: [error, 100]
  no-var: error
  prefer-const: error
  quotes: [error, double, avoid-escape]
  semi: error
  # Recorded text must stay text.
  no-eval: error
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
