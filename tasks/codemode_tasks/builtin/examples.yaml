# Worked examples. Each is written once, on a domain that no suite uses, and every mode renders it its own way.
tables:
  - facts: |
      Tables:
      books(book_id: int, genre: "crime"|"poetry"|"travel", pages: int)
      loans(loan_id: int, book_id: int, days: int)
    question: How many books have more than 300 pages?
    plan: |
      long = filter_rows(table="books", column="pages", op=">", value=300)
      long["row_count"]
    results:
      long: {table: t_kqzd, row_count: 47}
  - question: For how many days in total were poetry books on loan?
    plan: |
      joined = join_tables(left="loans", right="books", on="book_id")
      poetry = filter_rows(table=joined["table"], column="genre", op="=", value="poetry")
      days = sum_column(table=poetry["table"], column="days")
      days
    results:
      joined: {table: t_wmfa, row_count: 212}
      poetry: {table: t_hbxu, row_count: 38}
      days: 519
other:
  - facts: "This is only an example, with tools that you don't have: find_book and get_shelf."
    question: On which floor is the book Dune?
    plan: |
      book = find_book(title="Dune")
      shelf = get_shelf(shelf_id=book["shelf_id"])
      shelf["floor"]
    results:
      book: {title: Dune, shelf_id: 47}
      shelf: {shelf_id: 47, floor: 3}
