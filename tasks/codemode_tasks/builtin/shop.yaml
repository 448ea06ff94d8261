# Each entry is a template: every row of its `params` makes one task. The data is in data.py.
# Where a tie is possible the SQL returns all who tie, and the loader then drops that task.
name: shop
tasks:
  - id: status-count
    kind: filter
    question: How many orders have the status {status}?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT count(*) FROM orders WHERE status = :status
    plan: |
      found = filter_rows(table="orders", column="status", op="=", value=status)
      found["row_count"]
  - id: city-count
    kind: filter
    question: How many customers are in {city}?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT count(*) FROM customers WHERE city = :city
    plan: |
      found = filter_rows(table="customers", column="city", op="=", value=city)
      found["row_count"]
  - id: large-orders
    kind: filter
    question: How many orders have an amount above {floor}?
    params: SELECT DISTINCT CAST(amount AS INT) AS floor FROM orders
    sql: SELECT count(*) FROM orders WHERE amount > :floor
    plan: |
      found = filter_rows(table="orders", column="amount", op=">", value=floor)
      found["row_count"]
  - id: low-stock
    kind: filter
    question: How many products have a stock below {ceiling}?
    params: SELECT DISTINCT stock AS ceiling FROM products
    sql: SELECT count(*) FROM products WHERE stock < :ceiling
    plan: |
      found = filter_rows(table="products", column="stock", op="<", value=ceiling)
      found["row_count"]
  - id: orders-since
    kind: filter
    question: How many orders are dated {day} or later?
    params: SELECT DISTINCT date AS day FROM orders
    sql: SELECT count(*) FROM orders WHERE date >= :day
    plan: |
      found = filter_rows(table="orders", column="date", op=">=", value=day)
      found["row_count"]
  - id: other-categories
    kind: filter
    question: How many products are not in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(*) FROM products WHERE category != :category
    plan: |
      found = filter_rows(table="products", column="category", op="!=", value=category)
      found["row_count"]
  - id: city-segment-count
    kind: filter
    question: How many {segment} customers are in {city}?
    params: SELECT DISTINCT city, segment FROM customers
    sql: SELECT count(*) FROM customers WHERE city = :city AND segment = :segment
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = filter_rows(table=local["table"], column="segment", op="=", value=segment)
      found["row_count"]
  - id: bulk-by-status
    kind: filter
    question: How many {status} orders have a quantity of at least {least}?
    params: SELECT DISTINCT status, quantity AS least FROM orders WHERE quantity > 1
    sql: SELECT count(*) FROM orders WHERE status = :status AND quantity >= :least
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      found = filter_rows(table=some["table"], column="quantity", op=">=", value=least)
      found["row_count"]
  - id: price-of
    kind: filter
    question: What is the price of the product titled {title}?
    params: SELECT title FROM products
    sql: SELECT price FROM products WHERE title = :title
    plan: |
      found = filter_rows(table="products", column="title", op="=", value=title)
      page = read_rows(table=found["table"], columns=["price"], limit=1)
      page["rows"][0]["price"]
  - id: all-amounts
    kind: sum
    question: What is the total amount of all orders?
    sql: SELECT round(sum(amount), 2) FROM orders
    plan: |
      total = sum_column(table="orders", column="amount")
      total
  - id: all-stock
    kind: sum
    question: What is the total stock of all products?
    sql: SELECT sum(stock) FROM products
    plan: |
      total = sum_column(table="products", column="stock")
      total
  - id: status-total
    kind: sum
    question: What is the total amount of the {status} orders?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT round(sum(amount), 2) FROM orders WHERE status = :status
    plan: |
      found = filter_rows(table="orders", column="status", op="=", value=status)
      total = sum_column(table=found["table"], column="amount")
      total
  - id: category-stock
    kind: sum
    question: What is the total stock of the products in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT sum(stock) FROM products WHERE category = :category
    plan: |
      found = filter_rows(table="products", column="category", op="=", value=category)
      total = sum_column(table=found["table"], column="stock")
      total
  - id: customer-total
    kind: sum
    question: What is the total amount of the orders of the customer with id {customer}?
    params: SELECT customer_id AS customer FROM orders GROUP BY 1 HAVING count(*) > 1
    sql: SELECT round(sum(amount), 2) FROM orders WHERE customer_id = :customer
    plan: |
      found = filter_rows(table="orders", column="customer_id", op="=", value=customer)
      total = sum_column(table=found["table"], column="amount")
      total
  - id: product-units
    kind: sum
    question: What total quantity of the product with id {product} was ordered?
    params: SELECT product_id AS product FROM orders GROUP BY 1 HAVING count(*) > 1
    sql: SELECT sum(quantity) FROM orders WHERE product_id = :product
    plan: |
      found = filter_rows(table="orders", column="product_id", op="=", value=product)
      total = sum_column(table=found["table"], column="quantity")
      total
  - id: month-total
    kind: sum
    question: What is the total amount of the orders dated in the month {month}?
    params: SELECT DISTINCT substr(date, 1, 7) AS month FROM orders
    sql: SELECT round(sum(amount), 2) FROM orders WHERE date LIKE :month || '%'
    plan: |
      found = filter_rows(table="orders", column="date", op="starts_with", value=month)
      total = sum_column(table=found["table"], column="amount")
      total
  - id: small-order-units
    kind: sum
    question: What is the total quantity of the orders with an amount below {ceiling}?
    params: SELECT DISTINCT CAST(amount AS INT) + 1 AS ceiling FROM orders
    sql: SELECT sum(quantity) FROM orders WHERE amount < :ceiling
    plan: |
      found = filter_rows(table="orders", column="amount", op="<", value=ceiling)
      total = sum_column(table=found["table"], column="quantity")
      total
  - id: average-price
    kind: sum
    question: What is the average price of the products in the category {category}, to two decimals?
    params: SELECT DISTINCT category FROM products
    sql: SELECT avg(price) FROM products WHERE category = :category
    plan: |
      found = filter_rows(table="products", column="category", op="=", value=category)
      total = sum_column(table=found["table"], column="price")
      mean = calculate(a=total, op="/", b=found["row_count"])
      mean
  - id: city-orders
    kind: join
    question: How many orders were placed by customers in {city}?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT count(*) FROM orders JOIN customers USING (customer_id) WHERE city = :city
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left="orders", right=local["table"], on="customer_id")
      found["row_count"]
  - id: category-orders
    kind: join
    question: How many orders are for products in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) WHERE category = :category
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      found = join_tables(left="orders", right=some["table"], on="product_id")
      found["row_count"]
  - id: country-products
    kind: join
    question: How many products come from suppliers in {country}?
    params: SELECT DISTINCT country FROM suppliers JOIN products USING (supplier_id)
    sql: SELECT count(*) FROM products JOIN suppliers USING (supplier_id) WHERE country = :country
    plan: |
      some = filter_rows(table="suppliers", column="country", op="=", value=country)
      found = join_tables(left="products", right=some["table"], on="supplier_id")
      found["row_count"]
  - id: dear-product-orders
    kind: join
    question: How many orders are for products with a price above {floor}?
    params: SELECT DISTINCT CAST(price AS INT) AS floor FROM products
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) WHERE price > :floor
    plan: |
      dear = filter_rows(table="products", column="price", op=">", value=floor)
      found = join_tables(left="orders", right=dear["table"], on="product_id")
      found["row_count"]
  - id: segment-total
    kind: join
    question: What is the total amount of the orders of {segment} customers?
    params: SELECT DISTINCT segment FROM customers
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE segment = :segment
    plan: |
      some = filter_rows(table="customers", column="segment", op="=", value=segment)
      found = join_tables(left="orders", right=some["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
  - id: named-total
    kind: join
    question: What is the total amount of the orders of the customer named {name}?
    params: SELECT name FROM orders JOIN customers USING (customer_id) GROUP BY 1 HAVING count(*) > 1
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE name = :name
    plan: |
      one = filter_rows(table="customers", column="name", op="=", value=name)
      found = join_tables(left="orders", right=one["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
  - id: company-stock
    kind: join
    question: What is the total stock of the products from the company {company}?
    params: SELECT DISTINCT company FROM products JOIN suppliers USING (supplier_id)
    sql: SELECT sum(stock) FROM products JOIN suppliers USING (supplier_id) WHERE company = :company
    plan: |
      one = filter_rows(table="suppliers", column="company", op="=", value=company)
      found = join_tables(left="products", right=one["table"], on="supplier_id")
      total = sum_column(table=found["table"], column="stock")
      total
  - id: who-ordered
    kind: join
    question: What is the name of the customer who placed the order with id {order}?
    params: SELECT order_id AS [order] FROM orders
    sql: SELECT name FROM orders JOIN customers USING (customer_id) WHERE order_id = :order
    plan: |
      one = filter_rows(table="orders", column="order_id", op="=", value=order)
      found = join_tables(left=one["table"], right="customers", on="customer_id")
      page = read_rows(table=found["table"], columns=["name"], limit=1)
      page["rows"][0]["name"]
  - id: never-in-status
    kind: join
    question: How many customers have no {status} order?
    params: SELECT DISTINCT status FROM orders
    sql: SELECT count(*) FROM customers WHERE customer_id NOT IN (SELECT customer_id FROM orders WHERE status = :status)
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      found = join_tables(left="customers", right=some["table"], on="customer_id", keep="unmatched")
      found["row_count"]
  - id: city-status-total
    kind: composed
    question: What is the total amount of the {status} orders of customers in {city}?
    params: SELECT DISTINCT status, city FROM orders JOIN customers USING (customer_id)
    sql: SELECT round(sum(amount), 2) FROM orders JOIN customers USING (customer_id) WHERE status = :status AND city = :city
    plan: |
      some = filter_rows(table="orders", column="status", op="=", value=status)
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left=some["table"], right=local["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      total
  - id: category-month-units
    kind: composed
    question: What total quantity of {category} products was ordered in the month {month}?
    params: SELECT DISTINCT category, substr(date, 1, 7) AS month FROM orders JOIN products USING (product_id)
    sql: SELECT sum(quantity) FROM orders JOIN products USING (product_id) WHERE category = :category AND date LIKE :month || '%'
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      dated = filter_rows(table="orders", column="date", op="starts_with", value=month)
      found = join_tables(left=dated["table"], right=some["table"], on="product_id")
      total = sum_column(table=found["table"], column="quantity")
      total
  - id: country-total
    kind: composed
    question: What is the total amount of the orders for products from suppliers in {country}?
    params: SELECT DISTINCT country FROM suppliers JOIN products USING (supplier_id)
    sql: SELECT round(sum(amount), 2) FROM orders JOIN products USING (product_id) JOIN suppliers USING (supplier_id) WHERE country = :country
    plan: |
      some = filter_rows(table="suppliers", column="country", op="=", value=country)
      sold = join_tables(left="orders", right="products", on="product_id")
      found = join_tables(left=sold["table"], right=some["table"], on="supplier_id")
      total = sum_column(table=found["table"], column="amount")
      total
  - id: city-category-count
    kind: composed
    question: How many orders for {category} products were placed by customers in {city}?
    params: SELECT DISTINCT category, city FROM orders JOIN products USING (product_id) JOIN customers USING (customer_id)
    sql: SELECT count(*) FROM orders JOIN products USING (product_id) JOIN customers USING (customer_id) WHERE category = :category AND city = :city
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      local = filter_rows(table="customers", column="city", op="=", value=city)
      sold = join_tables(left="orders", right=some["table"], on="product_id")
      found = join_tables(left=sold["table"], right=local["table"], on="customer_id")
      found["row_count"]
  - id: buyers-of-category
    kind: composed
    question: How many different customers ordered a product in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT count(DISTINCT customer_id) FROM orders JOIN products USING (product_id) WHERE category = :category
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      sold = join_tables(left="orders", right=some["table"], on="product_id")
      buyers = count_rows(table=sold["table"], distinct="customer_id")
      buyers
  - id: dearest-in-category
    kind: composed
    question: What is the title of the most expensive product in the category {category}?
    params: SELECT DISTINCT category FROM products
    sql: SELECT title FROM products WHERE category = :category AND price = (SELECT max(price) FROM products WHERE category = :category)
    plan: |
      some = filter_rows(table="products", column="category", op="=", value=category)
      ranked = sort_rows(table=some["table"], by="price", descending=True)
      page = read_rows(table=ranked["table"], columns=["title"], limit=1)
      page["rows"][0]["title"]
  - id: top-customer
    kind: composed
    question: What is the name of the customer in {city} whose orders have the highest total amount?
    params: SELECT DISTINCT city FROM customers
    sql: WITH spent AS (SELECT name, round(sum(amount), 2) AS total FROM orders JOIN customers USING (customer_id) WHERE city = :city GROUP BY name) SELECT name FROM spent WHERE total = (SELECT max(total) FROM spent)
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      sold = join_tables(left="orders", right=local["table"], on="customer_id")
      spent = group_rows(table=sold["table"], by="name", aggregate="sum", column="amount")
      ranked = sort_rows(table=spent["table"], by="value", descending=True)
      page = read_rows(table=ranked["table"], columns=["name"], limit=1)
      page["rows"][0]["name"]
  - id: paid-minus-other
    kind: composed
    question: By how much does the total amount of the paid orders exceed that of the {status} orders?
    params: SELECT DISTINCT status FROM orders WHERE status != 'paid'
    sql: SELECT round(sum(amount * ((status = 'paid') - (status = :status))), 2) FROM orders
    plan: |
      paid = filter_rows(table="orders", column="status", op="=", value="paid")
      other = filter_rows(table="orders", column="status", op="=", value=status)
      first = sum_column(table=paid["table"], column="amount")
      second = sum_column(table=other["table"], column="amount")
      gap = calculate(a=first, op="-", b=second)
      gap
  - id: city-average
    kind: composed
    question: What is the average amount of the orders of customers in {city}, to two decimals?
    params: SELECT DISTINCT city FROM customers
    sql: SELECT avg(amount) FROM orders JOIN customers USING (customer_id) WHERE city = :city
    plan: |
      local = filter_rows(table="customers", column="city", op="=", value=city)
      found = join_tables(left="orders", right=local["table"], on="customer_id")
      total = sum_column(table=found["table"], column="amount")
      mean = calculate(a=total, op="/", b=found["row_count"])
      mean
