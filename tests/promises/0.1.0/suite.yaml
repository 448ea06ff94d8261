tools:
  python: tools.py
tasks:
- id: t1
  question: 'What is twice #1?'
  answer: 2
- id: t2
  question: 'What is twice #2?'
  answer: 4
- id: t3
  question: 'What is twice #3?'
  answer: 6
- id: t4
  question: 'What is twice #4?'
  answer: 8
requests:
- question: 'What is twice #1?'
  tool: double
  arguments:
    number: 1
- question: 'What is twice #2?'
  tool: double
  arguments:
    number: 2
